"""Posting an alert to the user's webhook."""

import os
from typing import Any

import httpx
from prefect import task
from prefect.cache_policies import NO_CACHE

from recourse_core.errors import RunError

WEBHOOK = "RECOURSE_WEBHOOK"


@task(name="notify the webhook", retries=3, retry_delay_seconds=[5, 30, 120], cache_policy=NO_CACHE)
def notify(message: dict[str, Any]) -> None:
    # A webhook's URL is its secret, so it comes from the worker's environment and stays out of errors.
    try:
        response = httpx.post(os.environ[WEBHOOK], json=message, timeout=30)
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise RunError(f"cannot reach ${WEBHOOK}: {type(error).__name__}") from None
    if not response.is_success:
        raise RunError(f"${WEBHOOK} answered with status {response.status_code}")
