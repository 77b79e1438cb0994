"""Parallel execution on threads, a worker process or a Dask cluster, and cancellation."""
