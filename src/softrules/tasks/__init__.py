"""Everything that differs between outcome types: a package per task, the links and the losses."""
