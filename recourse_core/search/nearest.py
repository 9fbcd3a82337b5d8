"""The default search, for callers that have yet to move to the driver."""

from recourse_core.search.driver import Driver


class Nearest(Driver):
    pass
