"""Decision thresholds, validation, stability, drift and model comparison."""
