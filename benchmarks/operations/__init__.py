"""Time every public operation against a peer or a baseline, on tables not used for tuning."""
