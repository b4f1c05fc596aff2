"""Writing tables: `opening` checks each item, and a sink for each format stores it."""
