"""The losses that the search minimises."""
