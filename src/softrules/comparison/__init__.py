"""Comparison of models on the same splits of several datasets."""
