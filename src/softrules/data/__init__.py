"""Training datasets, their loader, and the reading of files for a fitted model."""
