"""The default search, for callers that have yet to move to the driver."""

from recourse_core.actions.action_set import ActionSet
from recourse_core.models.scorer import Scorer
from recourse_core.search.driver import Driver
from recourse_core.search.engines import ENGINES
from recourse_core.search.task import Problem, SearchTask


class Nearest(Driver):
    def adapted(self, problem: Problem) -> Problem:
        return self.prepared(problem)


def engine_for(scorer: Scorer, action_set: ActionSet) -> str:
    task: SearchTask = type("Task", (), {"scorer": scorer, "action_set": action_set})()
    return next(engine.name for engine in ENGINES if engine.supports(task))
