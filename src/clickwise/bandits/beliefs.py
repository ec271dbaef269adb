"""What is known of each arm: its counts, and a prior that is given or learned from the other arms.

The learned prior is a random-effects model. Within a segment the arms' rates scatter about a common mean;
`spread` is the variance of their log-odds, which means the same at a rate of 0.1% as at 70%. The mean is
the segment's own. The spread is the segment's own too, drawn towards that of all other segments, so a new
test starts out knowing how far apart arms usually are. Both come from moments, in a few passes over the
segment, which is cheap enough to do at every update. An arm's prior leaves out the arm's own counts.

State is two float64 tables. Row 0 of each stands for whatever has not been seen, and that of `segments`
also holds the totals over all segments.
"""

import math

import numpy as np

from clickwise.jit import inline, lean_kernel, subroutine

# Columns of `arms`, a row for each arm of each segment. SHOWN is TRIALS without decay; NEXT links the arms
# of a segment; WEIGHT and WEIGHTED are the trials and successes that the arm lends to the others.
SUCCESSES, TRIALS, WEIGHT, WEIGHTED, SHOWN, NEXT = range(6)
# Columns of `segments`, whose first four sum those of its arms. EXCESS / EVIDENCE estimates the spread.
EXCESS, EVIDENCE, SPREAD, BASE, FIRST, SIZE, WAITING, AGE = range(4, 12)
ARM_COLUMNS, SEGMENT_COLUMNS = NEXT + 1, AGE + 1

USUAL_SPREAD = 0.25  # before any evidence, arms' odds differ by a factor of about exp(0.5)
LEAST_SPREAD = 0.04  # however alike the arms so far, the next may differ; this bounds a prior's strength
MOST_SPREAD = 2.0
TRUST = 6.0  # an inherited spread counts as much as this many well-measured arms
EXACT_SIZE = 32  # a larger segment is pooled every size / 32 updates, which keeps an update's cost flat


def blank_tables(rows: int = 16) -> tuple[np.ndarray, np.ndarray]:
    """The `arms` and `segments` of a bandit that has seen nothing."""
    segments = np.zeros((rows, SEGMENT_COLUMNS))
    segments[0, SPREAD], segments[0, BASE] = USUAL_SPREAD, 1.0
    return np.zeros((rows, ARM_COLUMNS)), segments


@inline
def link(arms: np.ndarray, segments: np.ndarray, segment: int, slot: int) -> None:
    """Make the empty row `slot` an arm of `segment`."""
    if segments[segment, SIZE] == 0:
        segments[segment, SPREAD], segments[segment, BASE] = segments[0, SPREAD], segments[0, BASE]
    arms[slot, NEXT] = segments[segment, FIRST]
    segments[segment, FIRST] = slot
    segments[segment, SIZE] += 1


@lean_kernel
def record(
    arms: np.ndarray,
    segments: np.ndarray,
    segment: int,
    slot: int,
    successes: float,
    trials: float,
    fade: float,
    probation: float,
    pooled: bool,
) -> None:
    """Add counts to an arm. Each trial multiplies the segment's earlier counts by exp(-fade)."""
    segments[segment, AGE] += fade * trials
    segments[segment, WAITING] += 1
    due = segments[segment, WAITING] * EXACT_SIZE >= segments[segment, SIZE]
    if due and segments[segment, AGE] > 0:
        _discount(arms, int(segments[segment, FIRST]), math.exp(-segments[segment, AGE]))
        segments[segment, AGE] = 0.0
    arms[slot, TRIALS] += trials
    arms[slot, SHOWN] += trials
    # A late click may find that its impression has already faded.
    arms[slot, SUCCESSES] = min(arms[slot, SUCCESSES] + successes, arms[slot, TRIALS])
    if due and pooled:
        pool(arms, segments, segment, probation)
    elif due:
        segments[segment, WAITING] = 0.0


@lean_kernel
def discount_all(arms: np.ndarray, segments: np.ndarray, factor: float, probation: float) -> None:
    """Multiply all counts by `factor`, which moves every arm towards its prior."""
    for segment in range(1, len(segments)):
        if segments[segment, SIZE]:
            _discount(arms, int(segments[segment, FIRST]), factor)
            pool(arms, segments, segment, probation)


@inline
def _discount(arms: np.ndarray, slot: int, factor: float) -> None:
    while slot:
        arms[slot, SUCCESSES] *= factor
        arms[slot, TRIALS] *= factor
        slot = int(arms[slot, NEXT])


@inline
def _weigh(arms: np.ndarray, slot: int, variance: float, probation: float) -> tuple[float, float]:
    """Set what each arm tells of the common mean: however long it has run, it is one draw around it."""
    weight = weighted = 0.0
    while slot:
        share = (arms[slot, SHOWN] >= probation) / (1 + arms[slot, TRIALS] * variance)
        arms[slot, WEIGHT], arms[slot, WEIGHTED] = share * arms[slot, TRIALS], share * arms[slot, SUCCESSES]
        weight += arms[slot, WEIGHT]
        weighted += arms[slot, WEIGHTED]
        slot = int(arms[slot, NEXT])
    return weight, weighted


@inline
def _shrunk_spread(excess: float, evidence: float, towards: float) -> float:
    return min(max((excess + TRUST * towards) / (evidence + TRUST), LEAST_SPREAD), MOST_SPREAD)


@inline
def _unit(successes: float, trials: float) -> float:
    """rate · (1 - rate). A spread s is a variance of s · unit² in the rates."""
    rate = (successes + 0.5) / (trials + 1)
    return rate * (1 - rate)


@inline
def _base(successes: float, trials: float) -> float:
    """The trials that half a success takes at this rate."""
    return 0.5 * (trials + 1) / (successes + 0.5)


@lean_kernel
def pool(arms: np.ndarray, segments: np.ndarray, segment: int, probation: float) -> None:
    """Refit one segment's prior. The others keep theirs until they are updated themselves."""
    first = int(segments[segment, FIRST])
    trials, successes = _weigh(arms, first, 0.0, probation)
    # The overall rate is mostly the leader's; weighing once brings it close to the mean of the arms' rates.
    weight, weighted = _weigh(arms, first, USUAL_SPREAD * _unit(successes, trials), probation)
    unit = _unit(weighted, weight)

    # The score of the spread, at its usual value: squared residuals, less what chance alone would give.
    weight, weighted = _weigh(arms, first, USUAL_SPREAD * unit, probation)
    excess = evidence = 0.0
    slot = first
    while slot:
        w = arms[slot, WEIGHT]
        if w > 0:
            residual = arms[slot, WEIGHTED] - w * weighted / weight
            free = w * unit * (1 - w / weight)
            excess += residual * residual - free * (1 - w * USUAL_SPREAD * unit)
            evidence += free * w * unit
        slot = int(arms[slot, NEXT])
    excess, evidence = excess * USUAL_SPREAD**2, evidence * USUAL_SPREAD**2  # in well-measured arms

    for column in (SUCCESSES, TRIALS, EXCESS, EVIDENCE):
        segments[0, column] -= segments[segment, column]
    inherited = _shrunk_spread(segments[0, EXCESS], segments[0, EVIDENCE], USUAL_SPREAD)
    spread = _shrunk_spread(excess, evidence, inherited)
    # Other segments' rates may be far from this one's, so they count only until its first success.
    base = _base(segments[0, SUCCESSES], segments[0, TRIALS]) if successes == 0 else 1.0
    segments[segment, WEIGHT], segments[segment, WEIGHTED] = _weigh(arms, first, spread * unit, probation)
    segments[segment, SUCCESSES], segments[segment, TRIALS] = successes, trials
    # One wild segment must not set the spread for all.
    segments[segment, EXCESS], segments[segment, EVIDENCE] = min(excess, MOST_SPREAD * evidence), evidence
    segments[segment, SPREAD], segments[segment, BASE], segments[segment, WAITING] = spread, base, 0.0
    for column in (SUCCESSES, TRIALS, EXCESS, EVIDENCE):
        segments[0, column] += segments[segment, column]
    segments[0, SPREAD] = _shrunk_spread(segments[0, EXCESS], segments[0, EVIDENCE], USUAL_SPREAD)
    segments[0, BASE] = _base(segments[0, SUCCESSES], segments[0, TRIALS])


@inline
def learned_prior(arms: np.ndarray, segments: np.ndarray, segment: int, slot: int) -> tuple[float, float]:
    """The Beta that the segment's other arms predict for this one, their mean's own error included."""
    weight = segments[segment, WEIGHT] - arms[slot, WEIGHT] + segments[segment, BASE]
    mean = (segments[segment, WEIGHTED] - arms[slot, WEIGHTED] + 0.5) / weight
    strength = weight / (1 + weight * segments[segment, SPREAD] * mean * (1 - mean))
    return max(mean * strength, 0.5), max((1 - mean) * strength, 0.5)


@subroutine
def _mixture_posterior(parts: np.ndarray, successes: float, failures: float) -> tuple[float, float]:
    """The Beta with the mean and variance of a mixture's posterior. Rows are (alpha, beta, weight)."""
    total = mean = scatter = 0.0
    peak = -math.inf
    for k in range(len(parts)):
        if parts[k, 2] > 0:
            a0, b0 = parts[k, 0], parts[k, 1]
            a, b = a0 + successes, b0 + failures
            fit = math.log(parts[k, 2]) + _log_beta(a, b) - _log_beta(a0, b0)
            rescale, weight = math.exp(min(peak - fit, 0.0)), math.exp(min(fit - peak, 0.0))
            peak, total = max(peak, fit), total * rescale + weight
            rate = a / (a + b)
            shift = rate - mean
            mean += shift * weight / total
            scatter = scatter * rescale + weight * (shift * (rate - mean) + rate * (1 - rate) / (a + b + 1))
    strength = mean * (1 - mean) * total / scatter - 1
    return mean * strength, (1 - mean) * strength


@inline
def _log_beta(a: float, b: float) -> float:
    return math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)


@inline
def posterior(
    arms: np.ndarray,
    segments: np.ndarray,
    priors: np.ndarray,
    segment: int,
    slot: int,
    category: int,
    probation: float,
) -> tuple[float, float]:
    """An arm's Beta. `priors[category]` holds the parts of its prior, or zeros if that is to be learned."""
    successes = failures = 0.0
    if arms[slot, SHOWN] >= probation:
        successes, failures = arms[slot, SUCCESSES], arms[slot, TRIALS] - arms[slot, SUCCESSES]
    a, b, weight = priors[category, 0, 0], priors[category, 0, 1], priors[category, 0, 2]
    if weight == 0:
        a, b = learned_prior(arms, segments, segment, slot)
    elif weight < 1:
        return _mixture_posterior(priors[category], successes, failures)
    return a + successes, b + failures
