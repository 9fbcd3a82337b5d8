"""Small jobs that between them call every kernel as users' jobs do. They need neither torch nor a booster library."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import KBinsDiscretizer, OneHotEncoder, SplineTransformer, StandardScaler

from recourse_core.api import prepare

_NUMBERS = ["income", "debt", "ratio", "years", "age", "late"]
_ACTIONS = {
    "income": {"direction": "up", "precision": 500, "max_change": "0.5 * income"},
    "debt": {"direction": "down", "precision": 0},
    "years": {"direction": "up", "max_change": 3},
    "late": {"direction": "down"},
    "housing": {},
}
_RULES = {
    "derived": {"ratio": "debt / income"},
    "linked": [{"column": "years", "moves": "age"}],
    "require": ["debt <= income"],
    "max_changes": 3,
}
_USUAL_KEYS: dict[str, Any] = {
    "target": "repaid",
    "favourable": True,
    "invalidation": 0.3,
    "refits": 3,
}
_NO_PROMISE: dict[str, Any] = {"invalidation": None}


def _people(count: int) -> pd.DataFrame:
    random = np.random.default_rng(0)
    income = random.lognormal(10.6, 0.4, count).round(-2)
    people = pd.DataFrame(
        {
            "income": income,
            "debt": income * random.beta(2, 4, count),
            "years": random.poisson(4, count),
            "age": random.integers(21, 70, count),
            "late": random.poisson(0.8, count),
            "housing": random.choice(["rent", "own", "family"], count),
        }
    )
    people["ratio"] = people["debt"] / people["income"]
    return people.assign(repaid=random.random(count) < _chance(people))


def _chance(people: pd.DataFrame) -> np.ndarray:
    odds = 1.5 - 7 * people["ratio"] + 0.3 * people["years"] - 0.6 * people["late"] + (people["housing"] == "own")
    return expit(odds.to_numpy(float))


def _pipeline(head: Any, numbers: Any = None) -> Callable[[pd.DataFrame], Any]:
    columns = make_column_transformer(
        (OneHotEncoder(), ["housing"]), (numbers or StandardScaler(), _NUMBERS), sparse_threshold=0
    )
    return lambda people: make_pipeline(columns, head).fit(people.drop(columns="repaid"), people["repaid"])


@dataclass(frozen=True)
class SmallJob:
    model: Callable[[pd.DataFrame], Any]
    """Makes the model from the training rows."""
    keys: dict[str, Any] = field(default_factory=dict)
    more_columns: int = 0
    """Further changeable numbers. Tables with many are put together in another way."""

    def run(self) -> None:
        """With and without rules across columns, which take other paths through the solvers."""
        train = _people(600)
        more = {f"count_{number}": train["years"] + number for number in range(self.more_columns)}
        train = train.assign(**more)
        model = self.model(train)
        keys = _USUAL_KEYS | {"actions": _ACTIONS | {name: {} for name in more}} | self.keys
        for variant in [keys] if "method" in keys else [keys, keys | {"rules": _RULES, "alternatives": 2}]:
            adviser = prepare(model, train=train, **variant)
            # Some solvers treat a few people otherwise than many.
            for count in (3, 60):
                result = adviser.advise(train.head(count))
            adviser.check(result.counterfactuals.head(3))


def _booster() -> Any:
    return HistGradientBoostingClassifier(max_iter=10, max_depth=3, learning_rate=0.3, random_state=0)


def _network(activation: str, *layers: int) -> Any:
    return MLPClassifier(layers, activation, max_iter=30, learning_rate_init=0.02, random_state=0)


# The first two take longest to compile, so they start first.
SMALL_JOBS = {
    "booster": SmallJob(_pipeline(_booster())),
    "scorecard": SmallJob(_pipeline(LogisticRegression(), KBinsDiscretizer(4, strategy="uniform"))),
    "network": SmallJob(_pipeline(_network("relu", 32))),
    "large network": SmallJob(_pipeline(_network("relu", 64, 64))),  # it has a solver of its own
    "deep network": SmallJob(_pipeline(_network("tanh", 32, 32)), _NO_PROMISE),
    "tiny network": SmallJob(_pipeline(_network("relu", 4, 4)), _NO_PROMISE),  # it is kept in double precision
    "logistic": SmallJob(_pipeline(LogisticRegression())),
    "built-in logistic": SmallJob(lambda _: "logistic"),
    "splines": SmallJob(_pipeline(LogisticRegression(), SplineTransformer(3)), _NO_PROMISE),
    "calibrated booster": SmallJob(_pipeline(CalibratedClassifierCV(_booster(), cv=2)), _NO_PROMISE),
    "calibrated logistic": SmallJob(_pipeline(CalibratedClassifierCV(LogisticRegression(), cv=2)), _NO_PROMISE),
    "forest": SmallJob(_pipeline(RandomForestClassifier(5, max_depth=4, random_state=0)), _NO_PROMISE),
    "function": SmallJob(lambda _: _chance, _NO_PROMISE, more_columns=5),
    "plausible": SmallJob(_pipeline(LogisticRegression()), _NO_PROMISE | {"plausible": True}),
    **{
        name: SmallJob(_pipeline(_network("relu", 32)), _NO_PROMISE | {"method": name})
        for name in ("wachter", "prototypes", "dice")
    },
}
