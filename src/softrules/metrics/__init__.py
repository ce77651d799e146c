"""Metrics and their confidence intervals, as functions of arrays."""
