"""What a search may try: branches, each a family with a list of values for each of its settings."""

import itertools
import json
import math
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from clickwise.errors import InputError, suggest
from clickwise.learners.solvers import SOLVERS
from clickwise.training.search import imbalance

Values = dict[str, list[Any]]

# The first value of each list is the default, and the first two settings matter most.
_FTRL: Values = {
    "alpha": [0.1, 0.05, 0.2, 0.01, 0.02, 0.035, 0.07, 0.14, 0.3, 0.5, 1.0],
    "l1": [0.0, 0.5, 1.5],
    "l2": [1.0, 0.0, 5.0, 20.0],
    "beta": [1.0, 0.1, 5.0],
    "passes": [1, 2, 3],
    "cross": [0, 2, 6, 16],
}
_PAIRS: Values = {"factor_alpha": [0.1, 0.05, 0.2, 0.02, 0.4, 0.8], **_FTRL, "cross": [0]}
_PAIRS |= {"factors": [4, 8, 16], "factor_l2": [1e-4, 1e-3, 1e-2], "factor_after": [10, 40]}
_BATCH: Values = {
    "solver": list(SOLVERS),
    "l2": [10.0, 1.0, 50.0, 0.3, 3.0, 6.0, 20.0, 33.0, 100.0, 300.0],
    "l1": [0.0, 0.3, 1.0, 3.0],
    "rate": [1.0],
    "cross": _FTRL["cross"],
}
DEFAULT: list[tuple[str, Values]] = [
    ("logistic", {**_FTRL, "solver": ["ftrl"]}),
    ("logistic", _BATCH),
    (
        "boosted",
        {
            "leaves": [15, 7, 31, 4, 63],
            "categories": ["sets", "frequency"],
            "rate": [0.06, 0.03, 0.12],
            "min_rows": [20, 5, 60, 200],
            "columns": [0.5, 0.15, 0.3, 0.8],
            "l2": [5.0, 0.5, 30.0, 150.0],
            "bins": [255, 63, 1023],
        },
    ),
    ("fm", _PAIRS),
    ("ffm", _PAIRS | {"factors": [4, 2, 8]}),
    ("svm", {"c": [0.01, 0.1, 0.001, 0.003, 0.03, 0.3], "cross": _FTRL["cross"]}),
    ("network", {"units": [32, 16, 64], "l2": [0.01, 0.001, 0.1, 0.5], "rate": [0.002, 0.0007, 0.006]}),
    (
        "forest",
        {"min_rows": [10, 3, 40], "columns": [0.3, 0.15, 0.6], "leaves": [127, 31, 511], "trees": [60]},
    ),
]
FAMILIES = tuple(dict.fromkeys(family for family, _ in DEFAULT))
TREES, ONLINE = ("boosted", "forest"), ("logistic", "svm", "fm", "ffm")
COMMON: Values = {"imbalance": ["none"], "validation": [0.2]}
WORDS = {"solver": ("ftrl", *SOLVERS), "categories": ("sets", "frequency")}
MOST_GRID = 100_000
_LEFT_UNSAID = {"imbalance": "none", "cross": 0, "l1": 0, "passes": 1, "validation": 0.2}


class Candidate(NamedTuple):
    family: str
    params: dict[str, Any]

    @property
    def key(self) -> str:
        return json.dumps(self, sort_keys=True)

    @property
    def name(self) -> str:
        """The family, and each setting that is not its default."""
        usual = {
            name: values[0] for name, values in _defaults(self.family, self.params.get("solver")).items()
        }
        words = [self.family, *filter(None, [self.params.get("solver")])]
        for name, value in self.params.items():
            if value is True:
                words.append(name)
            elif name != "solver" and value != (usual | _LEFT_UNSAID).get(name):
                words.append(f"{name}={'+'.join(value) if isinstance(value, list) else value}")
        return " ".join(words)


class Branch(NamedTuple):
    family: str
    values: Values

    def candidate(self, params: dict[str, Any]) -> Candidate:
        """Only SGD has a rate among the batch solvers."""
        idle = "rate" if params.get("solver", "sgd") != "sgd" else None
        return Candidate(self.family, {name: value for name, value in params.items() if name != idle})

    def first(self) -> Candidate:
        return self.candidate({name: values[0] for name, values in self.values.items()})

    def grid(self) -> Iterator[Candidate]:
        for combination in itertools.product(*self.values.values()):
            yield self.candidate(dict(zip(self.values, combination, strict=True)))

    def near(self, start: Candidate, moves: int, random: np.random.Generator) -> Candidate:
        """Some settings changed: a number to one of its neighbours, anything else to any other value."""
        params = {name: start.params.get(name, values[0]) for name, values in self.values.items()}
        free = [name for name, values in self.values.items() if len(values) > 1]
        for name in (free[at] for at in random.integers(len(free), size=moves)) if free else ():
            others = [value for value in self.values[name] if value != params[name]]
            if all(isinstance(value, int | float) for value in self.values[name]):
                below, above = (
                    sorted(v for v in others if v < params[name]),
                    sorted(v for v in others if v > params[name]),
                )
                others = below[-1:] + above[:1]
            params[name] = others[random.integers(len(others))]
        return self.candidate(params)


def _defaults(family: str, solver: str | None) -> Values:
    return _BATCH if solver in SOLVERS else next(values for name, values in DEFAULT if name == family)


def check_families(names: Sequence[str]) -> None:
    for name in names:
        if name not in FAMILIES:
            raise InputError(f"there is no family {name!r}; {suggest(name, FAMILIES)}")


def read_space(space: Any, common: Values, grid: bool) -> list[Branch]:
    """From a TOML file, a dict of the same shape, or None for the default. `common` overrides every family's.

    A family with no settings gets its default space, which for a `grid` is three values of two settings.
    """
    where, tables = "the space", dict(space) if isinstance(space, Mapping) else {}
    if space is not None and not isinstance(space, Mapping):
        try:
            where, tables = str(space), tomllib.loads(Path(space).read_text("utf-8-sig"))
        except (OSError, ValueError) as error:
            raise InputError(f"cannot read the space in {space}: {error}") from None
    shared = {
        name: _listed(where, name, tables.pop(name), 0) for name in (*COMMON, "cross") if name in tables
    }
    common = {name: _listed("the options", name, values, 0) for name, values in common.items()}
    check_families(list(tables))
    branches = []
    for family, given in (tables or {family: {} for family in FAMILIES}).items():
        for table in given if isinstance(given, list) else [given]:
            if not isinstance(table, Mapping):
                raise InputError(f"{where}: write the settings of {family} under a heading, [{family}]")
            for values in _own(where, family, table) if table else _usual(family, grid):
                fitting = {n: v for n, v in shared.items() if n not in table and n in values | COMMON}
                branches.append(
                    Branch(
                        family,
                        values | {n: v for n, v in COMMON.items() if n not in values} | fitting | common,
                    )
                )
    if grid and sum(math.prod(map(len, branch.values.values())) for branch in branches) > MOST_GRID:
        raise InputError(f"{where} has a grid of over {MOST_GRID:,} candidates; search it without --grid")
    return branches


def _usual(family: str, grid: bool) -> Iterator[Values]:
    for values in (values for name, values in DEFAULT if name == family):
        yield {name: v[: 3 if at < 2 else 1] if grid else v for at, (name, v) in enumerate(values.items())}


def _own(where: str, family: str, table: Mapping[str, Any]) -> Iterator[Values]:
    """A setting that is left out keeps its default. FTRL and the batch solvers make a branch each."""
    known = {name: v[0] for own, values in DEFAULT if own == family for name, v in values.items()}
    known |= {name: values[0] for name, values in COMMON.items()}
    for name in table.keys() - known.keys():
        raise InputError(f"{where}: {family} has no setting {name!r}; {suggest(name, known)}")
    given = {name: _listed(where, name, values, known[name]) for name, values in table.items()}
    solvers = given.get("solver", ["ftrl"])
    for some in filter(None, ([s for s in solvers if s == "ftrl"], [s for s in solvers if s != "ftrl"])):
        usual, chosen = _defaults(family, some[0]), given | {"solver": some}
        yield {n: chosen.get(n, v[:1]) for n, v in usual.items()} | {
            n: given[n] for n in COMMON if n in given
        }


def _listed(where: str, name: str, given: Any, default: Any) -> list[Any]:
    """Values of the right type. Whether a number suits its learner is for the trial to find out."""
    values = list(given) if isinstance(given, list | tuple) else [given]
    for value in values or [None]:
        number = type(value) in (int, float) and 0 <= value < math.inf
        if name == "imbalance":
            imbalance.parse(str(value))
            continue
        if name in WORDS:
            fits, wanted = value in WORDS[name], " or ".join(WORDS[name])
        elif name == "validation":
            fits, wanted = number and 0 < value < 1, "a share between 0 and 1"
        elif name == "cross":
            named = isinstance(value, list) and all(isinstance(pattern, str) for pattern in value)
            fits, wanted = named or (number and type(value) is int), 'a count, or a list such as ["site:ad"]'
        else:
            whole = type(default) is int
            fits = number and (not whole or (type(value) is int and value > 0))
            wanted = "a whole number above 0" if whole else "a number, 0 or more"
        if not fits:
            raise InputError(f"{where}: each value of {name} must be {wanted}, not {value!r}")
    return [value for at, value in enumerate(values) if value not in values[:at]]
