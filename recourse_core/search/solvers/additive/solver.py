"""The exact solver for additive models, under any rules across columns. Linear models with such rules come here too.

The log-odds are a sum of one gain for each column, and so is the cost. So the cheapest change that gains enough is a
multiple-choice knapsack, with the rules as further constraints. The parts are:

    arrays.py        the task as arrays; heads.py adds models with several linear heads
    nodes.py         the branch and bound
    relaxation.py    a node's lower bound, by pricing the constraints; master.py finds the prices
    pricing.py       one number's best value at those prices, from the table of segments.py
    rule_rows.py     followers, `require` and `policy` as linear constraints
    splitting.py     where to split a node; enumeration.py finishes one that has few values left
"""

import numpy as np

from recourse_core.actions.rules import JointRules
from recourse_core.models.forms import is_additive
from recourse_core.models.heads import Heads
from recourse_core.search.rule_bounds.evaluation import Evaluator
from recourse_core.search.rule_bounds.program import compile_rules
from recourse_core.search.solver import BaseSolver
from recourse_core.search.solvers.additive.arrays import as_additive, columns_of, linear_rules, people_of, variables_of
from recourse_core.search.solvers.additive.branching import FOUND, OUT_OF_REACH, PROVED, Budget
from recourse_core.search.solvers.additive.enumeration import LIST, MAX_OPTIONS, OPTION, Lists
from recourse_core.search.solvers.additive.heads import HeadVariables, has_linear_heads, head_variables
from recourse_core.search.solvers.additive.linear import QUICK_GAP
from recourse_core.search.solvers.additive.master import new_master
from recourse_core.search.solvers.additive.nodes import Waiting, search_people
from recourse_core.search.solvers.additive.rule_rows import ROWS_PER_FOLLOWER
from recourse_core.search.solvers.additive.state import PROGRESS, Rows, Scratch
from recourse_core.search.task import Proposal, SearchTask

# Most people take a few nodes. This stops a rare search of near ties, or under a formula that bounds poorly.
MAX_NODES = 2_000
# A proof says that nothing is cheaper by more than this share. A move without steps could be refined for ever.
PROOF_GAP = 1e-7
# A search that goes this deep is halving the ranges of numbers without steps, to no end.
MAX_DEPTH = 300
# The points that one node may add to the master problem, for each of its rows. A handful is usual.
POINTS_PER_ROW = 30
# Two for each level of a segment tree, and as many again for the blocks that cover a range.
_BLOCK_STACK = 128


class AdditiveSolver(BaseSolver):
    name = "additive"

    def supports(self, task: SearchTask) -> bool:
        # A causal method's rules move followers in a way of their own.
        has_usual_rules = type(task.action_set.rules) is JointRules
        return has_usual_rules and (is_additive(task.scorer) or has_linear_heads(task.scorer))

    def is_exact(self, task: SearchTask) -> bool:
        return True

    def solve(self, task: SearchTask) -> Proposal:
        if not isinstance(task.scorer, Heads):
            needs = task.targets - task.factual_logits()
            return _search(task, HeadVariables(np.empty((0, 0)), np.empty((len(task), 0)), [], needs))
        ways = [_search(task, heads) for heads in head_variables(task)]
        costs = [np.where(way.found, task.row_bounds.cost(task.everyone, way.points), np.inf) for way in ways]
        points = np.array([way.points for way in ways])[np.argmin(costs, axis=0), task.everyone]
        return Proposal(
            points,
            np.logical_or.reduce([way.found for way in ways]),
            np.logical_and.reduce([way.proved for way in ways]),
        )


def _search(task: SearchTask, heads: HeadVariables) -> Proposal:
    row_bounds = task.row_bounds
    model = as_additive(task.scorer, task.action_set.schema)
    rules = linear_rules(row_bounds)
    people = people_of(task, model, heads)
    variables = variables_of(row_bounds, len(heads.gains))

    constraints = 1 + rules.slack.shape[1] + ROWS_PER_FOLLOWER * len(rules.sources) + len(heads.gains)
    slots = people.head_weights.shape[2] + len(heads.gains)
    rows = Rows(np.zeros((constraints, slots)), np.zeros(constraints), np.zeros(constraints))
    master = new_master(constraints, POINTS_PER_ROW * (constraints + 1))
    scratch = Scratch(
        progress=np.zeros(1, dtype=PROGRESS),
        variables=variables,
        head_weights=np.zeros(people.head_weights.shape[1:]),
        points=np.zeros((len(master.costs), len(variables))),
        mean=np.zeros(len(variables)),
        trial=np.zeros(len(variables)),
        best=np.zeros(len(task.action_set.columns)),
    )
    waiting = Waiting(
        low=np.empty((MAX_DEPTH, len(variables))),
        high=np.empty((MAX_DEPTH, len(variables))),
        bounds=np.empty(MAX_DEPTH),
        duals=np.empty((MAX_DEPTH, constraints)),
        blocks=np.empty(_BLOCK_STACK, dtype=np.int64),
        lists=Lists(np.zeros(len(variables), dtype=LIST), np.zeros(MAX_OPTIONS + 1, dtype=OPTION)),
    )
    is_quick = task.effort < 1
    budget = Budget(int(MAX_NODES * task.effort), QUICK_GAP if is_quick else PROOF_GAP)
    evaluator = Evaluator.of(compile_rules(row_bounds))
    columns = columns_of(row_bounds, model, heads)
    points, outcomes = search_people(columns, people, rules, evaluator, rows, master, scratch, waiting, budget)
    proved = (outcomes == OUT_OF_REACH) | ((outcomes == PROVED) & (not is_quick))
    return Proposal(points, outcomes >= FOUND, proved)
