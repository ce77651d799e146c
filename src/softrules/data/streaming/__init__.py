"""Loading of tables that do not fit in memory, in several passes over their batches."""
