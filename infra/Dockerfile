# One image for the Prefect server, the Dask scheduler, the Dask workers and `recourse serve`. From the repository root:
#   docker build -f infra/Dockerfile -t recourse-flows:0.4.0 .
# Workers load your model, so build on this image to add the libraries that it needs.
FROM python:3.11-slim-bookworm

# LightGBM needs OpenMP.
# hadolint ignore=DL3008
RUN apt-get update && apt-get install -y --no-install-recommends libgomp1 && rm -rf /var/lib/apt/lists/*

# PyTorch's own index has the build without CUDA, which is gigabytes smaller.
ARG TORCH_INDEX=https://download.pytorch.org/whl/cpu
WORKDIR /source
COPY constraints.txt .
# hadolint ignore=DL3013
RUN pip install --no-cache-dir --constraint constraints.txt --index-url "$TORCH_INDEX" torch
COPY . .
# This also compiles the search's kernels, so that no container has to.
# hadolint ignore=DL3013
RUN pip install --no-cache-dir --constraint constraints.txt ".[lightgbm,xgboost,s3]"

# All state goes under /tmp, so any user id will do and the rest can be read-only.
ENV HOME=/tmp USER=recourse NUMBA_CACHE_DIR=/tmp/numba RECOURSE_KEYS=/keys DO_NOT_TRACK=1 PYTHONUNBUFFERED=1
USER 10001
WORKDIR /job
CMD ["recourse", "--help"]
