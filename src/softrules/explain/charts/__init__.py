"""Charts of the features and lines of a model."""
