"""The errors that users see."""


class InputError(ValueError):
    """A job, table or model that cannot be used. The message names the cause."""


class RunError(RuntimeError):
    """A run that started and could not finish. The message holds no applicant's data."""
