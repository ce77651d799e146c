"""Sources of batches for tables that do not fit in memory: files, directories and Dask."""
