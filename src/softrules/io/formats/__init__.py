"""A reader per file format. Each returns a `Table` whose text columns are not yet parsed."""
