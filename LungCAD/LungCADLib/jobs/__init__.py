"""Running any function in worker processes, on this computer or on a Dask cluster."""
