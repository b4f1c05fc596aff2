"""From files to tables: the `Source` contract, and one module for each format."""
