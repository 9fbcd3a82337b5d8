"""The error that users see."""


class InputError(ValueError):
    """A job, table or model that cannot be used. The message names the cause."""
