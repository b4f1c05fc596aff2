"""From tables to a series of batches: which items, in what order, put together on which threads."""
