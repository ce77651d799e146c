"""Manual edits of a fitted model."""
