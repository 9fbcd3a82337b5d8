"""The local Prefect server and Dask cluster, and files for deploying on a cluster."""
