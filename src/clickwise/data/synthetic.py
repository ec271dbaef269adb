"""A made-up ad log whose true click probabilities are known, for the demo, the manual and experiments."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from clickwise.data.arrays import from_numpy, from_texts

START = 1_709_510_400  # a Monday
DEVICES = {"phone": 0.25, "desktop": -0.3, "tablet": 0.05, "tv": -0.9}
POSITIONS = {1: 0.6, 2: 0.1, 3: -0.25, 4: -0.45}
TOPICS = ("news", "sport", "games", "food", "travel", "money", "music", "cars")
MATCH = 0.8  # what an ad gains on a site of its own topic


class SampleLog(NamedTuple):
    table: pa.Table
    probability: np.ndarray  # the truth behind each click
    effects: dict[str, dict[str, float]]  # column, value, and its true part in the log-odds


def sample_log(rows: int = 100_000, seed: int = 0, days: int = 14) -> SampleLog:
    """Impressions in time order: ids with long tails, a price with gaps, a daily rhythm and one interaction."""
    world, rng = np.random.default_rng(0), np.random.default_rng([1, seed])
    seconds = START + np.sort(rng.integers(0, days * 86400, rows))
    margin = -3.1 + 0.3 * np.cos((seconds / 3600 - 20) * np.pi / 12)
    effects: dict[str, dict[str, float]] = {}

    def draw(name: str, values: dict[str, float], skew: float) -> tuple[pa.Array, np.ndarray]:
        shares = 1 / np.arange(1, len(values) + 1) ** skew
        picks = rng.choice(len(values), rows, p=shares / shares.sum())
        margin[:] += np.fromiter(values.values(), float)[picks]
        effects[name] = values
        return from_texts(list(values)).take(from_numpy(picks)), picks

    def spread(names: list[str], deviation: float) -> dict[str, float]:
        return dict(zip(names, world.normal(0, deviation, len(names)).tolist(), strict=True))

    sites = [f"{TOPICS[i % len(TOPICS)]}{i}.example" for i in range(120)]
    site, site_number = draw("site", spread(sites, 0.45), 1.0)
    ad, ad_number = draw("ad", spread([str(ad) for ad in 10_000 + world.permutation(9000)[:300]], 0.5), 0.9)
    user, _ = draw("user", spread([f"u{user:05x}" for user in world.permutation(1 << 20)[:20_000]], 0.3), 0.7)
    device, _ = draw("device", DEVICES, 1.2)
    position, _ = draw("position", {str(place): effect for place, effect in POSITIONS.items()}, 0.3)
    ad_topic, site_topic = ad_number % len(TOPICS), site_number % len(TOPICS)
    price, unpriced = np.round(rng.lognormal(3.2, 0.9, rows), 2), rng.random(rows) < 0.08
    margin += MATCH * (ad_topic == site_topic) + np.where(unpriced, -0.2, -0.35 * (np.log(price) - 3.2))
    probability = 1 / (1 + np.exp(-margin))
    topics = from_texts(TOPICS)
    columns = {
        "impression_id": from_numpy(np.arange(rows) + 7_000_000 * (seed + 1)),
        "time": from_numpy(seconds).view(pa.timestamp("s")),
        "site": site,
        "site_topic": topics.take(from_numpy(site_topic)),
        "ad": ad.cast(pa.int64()),
        "ad_topic": topics.take(from_numpy(ad_topic)),
        "user": user,
        "device": device,
        "position": position.cast(pa.int64()),
        "price": from_numpy(price, unpriced),
        "click": from_numpy((rng.random(rows) < probability).astype(np.int64)),
    }
    return SampleLog(pa.Table.from_arrays(list(columns.values()), list(columns)), probability, effects)
