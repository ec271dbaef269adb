"""Generated streams that each favour another family of models, and video logs made of them."""

import numpy as np
import pyarrow as pa

VALUES = 40  # of each id column
WORLDS = ("additive", "pairs", "regions")
# Each slot of a video, the share of its ads that are seen, and what decides that.
SLOTS = {"pre-roll": (0.7, "additive"), "mid-roll": (0.3, "pairs"), "post-roll": (1 / 36, "regions")}


def stream(world: str, rows: int, rate: float, seed: int, truth: int = 0) -> tuple[pa.Table, np.ndarray]:
    """Rows with an `event`, and its true probability. Another `truth` has other effects of the same kind."""
    rng, fixed = np.random.default_rng([0, seed, truth]), np.random.default_rng([1, seed, truth])
    ids, amounts = rng.integers(0, VALUES, (4, rows)), rng.random((3, rows))
    viewer = (2000 * rng.random(rows) ** 2).astype(int)
    own = sum(fixed.normal(0, 1, VALUES)[column] for column in ids)
    if world == "additive":
        margin = 0.6 * own + fixed.normal(0, 1, 2000)[viewer]
    elif world == "pairs":
        vectors = [fixed.normal(0, 0.8, (VALUES, 2))[column] for column in ids]
        margin = 0.2 * own + (sum(vectors) ** 2 - sum(v**2 for v in vectors)).sum(1) / 2
    else:  # a rate for each of eight boxes, which three amounts mark out together
        corner = (amounts > fixed.uniform(0.3, 0.7, (3, 1))).T @ [1, 2, 4]
        margin = 0.1 * own + fixed.permutation([3.0, 2, 1, 0, 0, -1, -2, -3])[corner]
    shift = 0.0
    for _ in range(30):
        p = 1 / (1 + np.exp(-margin - shift))
        shift += np.clip((rate - p.mean()) / (p * (1 - p)).mean(), -1, 1)
    names = ("ad", "show", "site", "city", "viewer")
    columns = {
        name: np.char.add(name[:2], c.astype(str)) for name, c in zip(names, [*ids, viewer], strict=True)
    }
    columns |= dict(zip(("video_length", "ad_length", "bandwidth"), amounts.round(4), strict=True))
    return pa.table(columns | {"event": (rng.random(rows) < p).astype(int)}), p
