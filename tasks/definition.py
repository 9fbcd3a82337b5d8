"""What all our tasks have in common: a plain name, retries, no result in Prefect, and errors without anyone's data."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from typing import Any, ParamSpec, TypeVar
from uuid import UUID

from prefect import Task, task
from prefect.cache_policies import NO_CACHE
from prefect.client.schemas.objects import State, TaskRun
from prefect.runtime import task_run

from recourse_core.runs import Folder
from recourse_flows.tasks.privacy import RetryableError, private_check, private_errors

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")

# Long enough for a dropped connection to come back, and short enough that a bug is still reported within seconds.
RETRY_SECONDS = [1.0, 5.0]

# Whether each task of the current flow run succeeded. The flow waits for the server to record these before it ends.
task_outcomes: ContextVar[dict[UUID, bool]] = ContextVar("task_outcomes")


def is_worth_retrying(task: Task[..., Any], run: TaskRun, state: State[Any]) -> bool:
    """Bad input, and input that changed during the run, would only fail in the same way again."""
    return isinstance(state.data, RetryableError)


def retrying_task(
    name: str, run_name: str | None = None
) -> Callable[[Callable[Parameters, Result]], Task[Parameters, Result]]:
    """Prefect's `task`, with our settings. `run_name` may use the parameters, as in "advise {shard}"."""
    return task(  # type: ignore[return-value]
        name=name,
        task_run_name=run_name or name,
        retries=len(RETRY_SECONDS),
        retry_delay_seconds=RETRY_SECONDS,
        retry_condition_fn=is_worth_retrying,
        # The output folder is the cache. Prefect's own would keep pickles of results outside it.
        cache_policy=NO_CACHE,
        persist_result=False,
    )


def run_task(
    name: str, run_name: str | None = None
) -> Callable[[Callable[Parameters, Result]], Task[Parameters, Result]]:
    """Makes a task of one step of a run. One of its arguments is the run's `Folder`, or has it as `.folder`."""

    def define(step: Callable[Parameters, Result]) -> Task[Parameters, Result]:
        @wraps(step)
        def guarded(*arguments: Parameters.args, **keywords: Parameters.kwargs) -> Result:
            return _run_step(step, arguments, keywords)

        return retrying_task(name, run_name)(guarded)

    return define


def _run_step(step: Callable[..., Result], arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Result:
    with _noting_the_outcome(), private_errors(_folder_among([*arguments, *keywords.values()]), task_run.name):
        return step(*arguments, **keywords)


@retrying_task("check the input")
def check_input(check: Callable[..., Result], parameters: dict[str, Any]) -> Result:
    """Reads and checks all that the run is given. It is every flow's first task, and comes before its folder."""
    with _noting_the_outcome(), private_check(parameters):
        return check(**parameters)


@contextmanager
def _noting_the_outcome() -> Iterator[None]:
    outcomes = task_outcomes.get({})
    try:
        yield
    except Exception:
        outcomes[UUID(task_run.id)] = False
        raise
    outcomes[UUID(task_run.id)] = True


def _folder_among(arguments: Iterable[object]) -> Folder:
    candidates = (getattr(argument, "folder", argument) for argument in arguments)
    return next(candidate for candidate in candidates if isinstance(candidate, Folder))
