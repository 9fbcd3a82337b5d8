"""What goes to a worker with every task, in forms that are cheap to send and cannot get stuck on the way."""

import pickle
import warnings
from functools import cached_property, partial
from operator import attrgetter
from typing import Any

import cloudpickle
import distributed
from dask.task_spec import Task
from prefect.context import SettingsContext, get_settings_context
from prefect.settings import PREFECT_API_URL

from recourse_core.errors import RunError


class SharedValue:
    """A value that many tasks take. The cluster is sent it once, and each worker unpickles it once.

    Workers pass each other only the first pickle. The value itself may stop being picklable once a task has used it,
    and Dask would then try for ever to move it.
    """

    def __init__(self, client: distributed.Client, value: Any) -> None:
        try:
            pickled = cloudpickle.dumps(value)
        except Exception as error:  # each class fails in a way of its own
            raise RunError(f"a {type(value).__name__} cannot be pickled, as the workers need it to be") from error
        # Scattered data would be lost with its worker, while the scheduler can run this call again.
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            self._parcel = client.submit(partial(_Parcel, pickled), pure=False)

    @property
    def argument(self) -> Any:
        """Dask replaces this by the value, on the worker that runs the task."""
        return Task(None, attrgetter("value"), self._parcel)


class _Parcel:
    def __init__(self, pickled: bytes) -> None:
        self._pickled = pickled

    def __reduce__(self) -> tuple[Any, ...]:
        return _Parcel, (self._pickled,)

    @cached_property
    def value(self) -> Any:
        return pickle.loads(self._pickled)


class _SettingsSentWhole(SettingsContext):
    def serialize(self, include_secrets: bool = True) -> dict[str, Any]:
        # Prefect would dump the settings and validate them again for every task, which is most of what a task costs.
        return {"profile": {"name": self.profile.name}, "settings": self.settings}


def settings_for_workers(api_url: str) -> SettingsContext:
    """A context with the flow's Prefect settings, which tasks that are submitted inside it take along."""
    current = get_settings_context()
    settings = current.settings
    if settings.api.url != api_url:  # on Prefect's temporary server, each worker would otherwise start one of its own
        settings = settings.copy_with_update({PREFECT_API_URL: api_url})
    return _SettingsSentWhole(profile=current.profile, settings=settings)
