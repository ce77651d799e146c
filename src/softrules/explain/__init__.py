"""Explanations of predictions, reasons, counterfactuals, importances, plots and the report."""
