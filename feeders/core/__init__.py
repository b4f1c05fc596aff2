"""The data structures that readers fill and feeders convert. They know no format and no framework."""
