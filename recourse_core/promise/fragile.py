"""What to tell someone who cannot have the promise: safer advice than the cheapest, as far as that is worth it."""

import numpy as np
from scipy.special import ndtr

from recourse_core.arrays import Floats, Ints
from recourse_core.search.solvers.incumbents import best_of_each

# Fragile advice is counted in bands, by its share of the safety that the promise takes.
BANDS = np.array([-0.25, 0.0, 0.25, 0.5, 0.75])
# Doubling the cost must add this much to the chance that the advice lasts.
LEAST_RETURN = 0.2
# This share of a typical cost is added to every cost, or next to nothing could never be doubled.
SMALL_COST = 0.15
# The normal quantile at which a promise of 5% is met.
PROMISED_SPREADS = 1.645


def worthwhile(indices: Ints, costs: Floats, progress: Floats, typical_cost: float) -> Ints:
    """Each person's best candidate. `progress` runs from 0, at the threshold, to 1, where the promise is met."""
    chance = ndtr(PROMISED_SPREADS * np.clip(progress, -1, 1))
    return best_of_each(indices, chance - LEAST_RETURN * np.log2(costs + SMALL_COST * typical_cost), 1)
