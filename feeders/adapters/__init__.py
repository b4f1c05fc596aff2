"""From what older programs hold, such as lists of samples and data variables, to feeds. `compat` uses it."""
