"""The steps of each job, free of Prefect and Dask."""
