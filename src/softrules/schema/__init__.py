"""Column types, the parsers that infer them, and the encoding of a table as floats."""
