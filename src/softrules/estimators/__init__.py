"""The scikit-learn estimators around a model."""
