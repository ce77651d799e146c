"""File readers, header detection, batch sources and the CSV writer. Independent of the target."""
