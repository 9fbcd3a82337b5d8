"""The promise's bounds as criteria that the range search can certify all over a range."""

from collections.abc import Sequence

import numpy as np

from recourse_core.models.forms import is_linear, merged
from recourse_core.models.scorer import Scorer
from recourse_core.promise.bounds import Bound, Conformal, Replayed, WithinTau
from recourse_core.promise.pirr import Pirr
from recourse_core.promise.safety import Forecast
from recourse_core.search.ranges.certifier import Certifier
from recourse_core.search.ranges.criteria import Criterion, Safety
from recourse_core.search.ranges.finder import RangeFinder, certifier_of_score
from recourse_core.search.task import SearchProblem


def range_finder(problem: SearchProblem, pirr: Pirr | None) -> RangeFinder:
    """It certifies the promise only if it can certify every bound: not a user's own, nor one on black boxes."""
    if pirr is None:
        return RangeFinder.of(problem)
    certifiers = [_certifier(problem, bound, pirr.search.forecasts) for bound in pirr.bounds]
    known = [certifier for certifier in certifiers if certifier is not None]
    return RangeFinder.of(problem, known if len(known) == len(certifiers) else None)


def _certifier(problem: SearchProblem, bound: Bound, forecasts: Sequence[Forecast]) -> Certifier | None:
    if isinstance(bound, Replayed):
        return _of_safety(problem, forecasts[bound.column], bound.needed)
    if isinstance(bound, Conformal):
        # The chance of losing advice rests on the models that accept it, so all of those must accept the range.
        models = [member.scorer for member in bound.models.members]
        criterion = Criterion.each_accepts(models, bound.models.thresholds + bound.margin)
        return Certifier.of(criterion, models, problem.action_set)
    return certifier_of_score(problem, bound.floor) if isinstance(bound, WithinTau) else None


def _of_safety(problem: SearchProblem, forecast: Forecast, needed: float) -> Certifier | None:
    """For the forecast's mean being at least `needed` of its spreads."""
    ensembles = [forecast.centre] if forecast.spread is None else [forecast.centre, forecast.spread]
    models = [member.scorer for ensemble in ensembles for member in ensemble.members]
    thresholds = np.concatenate([ensemble.thresholds for ensemble in ensembles])
    centre_count = len(forecast.centre.members)
    if forecast.spread is not None and all(map(is_linear, models)):
        models[centre_count:] = _less_their_mean(models[centre_count:])
    # The square of a spread is linear in the variance, so two values of it give the line.
    at_zero, at_one = (needed * forecast.spreads(np.array([0.0, 1.0]))) ** 2
    safety = Safety(
        centre_count=centre_count,
        first_spread=1 if forecast.spread is None else centre_count,
        shift=float(forecast.shift),
        least_square=float(at_zero),
        variance_weight=float(at_one - at_zero),
        limit=np.inf if problem.model.scorer.is_smooth else float(forecast.limit),
    )
    return Certifier.of(Criterion.safe(models, thresholds, safety), models, problem.action_set)


def _less_their_mean(models: Sequence[Scorer]) -> list[Scorer]:
    """They have the same variance, and far narrower bounds over a box, since what they share cancels."""
    mean = merged(models, [1 / len(models)] * len(models))
    return [difference for model in models if (difference := merged([model, mean], [1, -1])) is not None]
