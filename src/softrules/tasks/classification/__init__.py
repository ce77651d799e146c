"""Classification: two or more unordered classes."""
