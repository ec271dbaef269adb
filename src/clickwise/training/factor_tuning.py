"""Choose what the user left out of FM's or FFM's settings, once the linear part is tuned."""

from dataclasses import replace

import numpy as np

from clickwise.data.ahead import workers
from clickwise.learners.settings import DEFAULTS, Settings
from clickwise.learners.variants import Variants
from clickwise.learners.vectors import most_blocks
from clickwise.training.tuning import Trials

WIDE, WIDE_FACTORS = 20, 4  # past so many columns, FFM's default is the four factors of Juan et al.
RATES = (0.05, 0.1, 0.2, 0.4, 0.8, 1.6)
ALWAYS = 4  # rates tried in any case: a middling one may cost more than both its neighbours
SURE = 2.0  # standard errors by which a higher rate must win
STAKE = 0.005  # the share of the window's loss that the default rate may cost, for what later rows may repay


def sized(given: Settings, columns: int) -> Settings:
    """With the number of factors. Refuses a model that cannot fit, before any time is spent on it."""
    if given.factors is None and given.learner == "ffm" and columns > WIDE:
        given = replace(given, factors=WIDE_FACTORS)
    most_blocks(given.filled(), columns)
    return given


def tune(trials: Trials, given: Settings, linear: Settings, whole: bool) -> Settings:
    """Take the lowest of `RATES` that no other clearly beats. `whole` says that no rows follow the window.

    Vectors start near zero, where their gradients are too, so they cost a little long before they pay. A window may
    end before that turn, which a low rate would put off further. So if more rows follow, near ties go to the default.
    """
    start = replace(given, **{name: getattr(linear, name) for name in linear.tunable}).filled()
    if given.factor_alpha is not None:
        return start
    candidates, chosen = [replace(start, factor_alpha=rate) for rate in RATES], 0
    losses: list[np.ndarray] = []
    for at in range(len(RATES)):
        if at >= ALWAYS and chosen < at - 1:
            break
        if at == len(losses):  # no more at once than there are threads, since each holds its own vectors
            losses += _row_losses(trials, candidates[at : at + workers()])
        gains = losses[chosen] - losses[at]
        if gains.sum() > SURE * gains.std() * len(gains) ** 0.5:
            chosen = at
    bound = (1 + STAKE) * losses[chosen].sum()
    hopeful = range(0 if whole else RATES.index(DEFAULTS["factor_alpha"]) + 1)
    return candidates[max([chosen, *(at for at in hopeful if losses[at].sum() <= bound)])]


def _row_losses(trials: Trials, candidates: list[Settings]) -> list[np.ndarray]:
    return Variants(candidates, table=trials.table).sweep(
        trials.found, lambda _, margins, __: trials.row_losses(margins)
    )
