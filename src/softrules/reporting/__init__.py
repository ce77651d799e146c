"""Text formatting: the printed page and result tables."""
