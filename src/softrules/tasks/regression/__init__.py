"""Regression: one number per row."""
