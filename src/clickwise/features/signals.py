"""The signal registry: which columns a team allows its models to read, and in which version.

After the signal index of McMahan et al., "Ad Click Prediction: a View from the Trenches" (2013).
"""

import functools
import re
import tomllib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, TypeVar, get_args

import msgspec

from clickwise.errors import InputError, notice, suggest
from clickwise.features.schema import Kind, Schema, matching
from clickwise.storage import PathLike

Status = Literal["allowed", "testing", "deprecated"]
Entry = TypeVar("Entry", bound=msgspec.Struct)
_DECLARABLE = ("category", "number", "text", "real")  # the other kinds follow from the data
_RANKS = {"allowed": 0, "testing": 1, "deprecated": 2}


class Limits(msgspec.Struct, forbid_unknown_fields=True, frozen=True):
    """What `signals check` asks of a signal's data."""

    coverage: float = 0.01  # the least share of rows with a value
    distinct: float = 0.9  # the most distinct values for each row that has one
    drift: float = 0.25  # the most that the population stability index may be
    gain: float = 0.0  # the least share of log loss saved, which must also be more than noise
    leakage: float = 0.5  # the most of it that a signal can save and still be believed


class _Version(msgspec.Struct, forbid_unknown_fields=True):
    """A version's table. What it leaves out comes from its signal's."""

    status: Status | None = None
    column: str | None = None
    kind: Kind | None = None
    owner: str | None = None
    platforms: tuple[str, ...] | None = None
    domains: tuple[str, ...] | None = None
    replacement: str | None = None
    description: str | None = None
    limits: Limits | None = None


class _Signal(_Version):
    versions: dict[str, dict[str, Any]] = {}


class _File(msgspec.Struct, forbid_unknown_fields=True):
    signals: dict[str, dict[str, Any]]
    models: tuple[str, ...] = ()


@dataclass(frozen=True)
class Signal:
    """One version of a signal. `column` may have wildcards; no platforms, or no domains, means all."""

    name: str
    version: int
    status: Status
    column: str
    kind: Kind | None = None
    owner: str = ""
    platforms: tuple[str, ...] = ()
    domains: tuple[str, ...] = ()
    replacement: str = ""
    description: str = ""
    limits: Limits = Limits()  # noqa: RUF009

    @property
    def id(self) -> str:
        return f"{self.name}@{self.version}"

    def objection(self, platform: str | None, domain: str | None, testing: bool = False) -> str | None:
        """Why a model there may not consume this, if it may not."""
        ask = f"; ask {self.owner}" if self.owner else ""
        if self.status == "deprecated":
            return f"{self.id} is deprecated" + (f"; move to {self.replacement}" if self.replacement else ask)
        if self.status == "testing" and not testing:
            return f"{self.id} is in testing; run `signals check` on data, then set its status to allowed"
        for word, wanted, offered in (
            ("platform", platform, self.platforms),
            ("domain", domain, self.domains),
        ):
            if offered and wanted not in offered:
                fix = f", not {wanted}{ask}" if wanted else f"; say which with --{word}"
                return f"{self.id} is only for the {word} {' or '.join(offered)}{fix}"
        return None


@dataclass(frozen=True)
class Registry:
    """A registry file. `models` are the patterns of the model files that it governs."""

    path: Path
    signals: dict[str, Signal]  # by id
    models: tuple[str, ...] = ()

    @staticmethod
    def read(path: PathLike) -> "Registry":
        file = convert(read_toml(path), _File, f"{path}")
        found = [s for name, table in file.signals.items() for s in _versions(name, table, f"{path}")]
        registry = Registry(Path(path), {signal.id: signal for signal in found}, file.models)
        owners: dict[str, str] = {}
        for signal in found:
            if (other := owners.setdefault(signal.column, signal.name)) != signal.name:
                raise InputError(f"{path}: {other!r} and {signal.name!r} both claim column {signal.column!r}")
            if signal.replacement and not registry.named(signal.replacement, strict=False):
                fix = suggest(signal.replacement, registry.signals)
                raise InputError(
                    f"{path}: {signal.id} has an unknown replacement {signal.replacement!r}; {fix}"
                )
        return registry

    def named(self, name: str, strict: bool = True) -> list[Signal]:
        """The version `name@2`, or every version of `name`."""
        found = [signal for signal in self.signals.values() if name in (signal.id, signal.name)]
        if strict and not found:
            raise InputError(f"{self.path} has no signal {name!r}; {suggest(name, self.signals)}")
        return found

    @functools.cached_property
    def _by_column(self) -> dict[str, list[Signal]]:
        """Plain columns by their name without case; all those with wildcards under "*"."""
        index: dict[str, list[Signal]] = {}
        for signal in self.signals.values():
            index.setdefault("*" if "*" in signal.column else signal.column.casefold(), []).append(signal)
        return index

    def of_column(self, column: str) -> list[Signal]:
        """The versions that a column may be: those that name it, or else those with the closest pattern."""
        fitting = self._by_column.get(column.strip().casefold()) or self._by_column.get("*", [])
        fitting = [s for s in fitting if matching(s.column, [column.strip()])]
        closest = max(((s.column == column, len(s.column)) for s in fitting), default=None)
        return [s for s in fitting if (s.column == column, len(s.column)) == closest]


@dataclass(frozen=True)
class Policy:
    """A registry as it applies to one model. An experiment may read the signals in testing of `on_trial`."""

    registry: Registry
    platform: str | None = None
    domain: str | None = None
    on_trial: tuple[str, ...] = ()  # patterns of columns

    @staticmethod
    def of(signals: "PathLike | Policy | None", platform: str | None, domain: str | None) -> "Policy | None":
        if signals is None and (platform or domain):
            raise InputError("--platform and --domain need a registry: add --signals FILE")
        if signals is None or isinstance(signals, Policy):
            return signals
        return Policy(Registry.read(signals), platform, domain)

    def signal(self, column: str, recorded: str | None = None) -> Signal | None:
        """The version that a model recorded; or else, of those that share the column, the newest usable."""
        if recorded:
            return self.registry.signals.get(recorded)
        return min(
            self.registry.of_column(column),
            key=lambda s: (bool(s.objection(self.platform, self.domain)), _RANKS[s.status], -s.version),
            default=None,
        )

    def objection(self, column: str, recorded: str | None = None) -> str | None:
        """Why the model may not read a column, if it may not."""
        if (signal := self.signal(column, recorded)) is None:
            return f"{recorded or 'it'} is not in {self.registry.path}"
        tried = any(matching(pattern, [column]) for pattern in self.on_trial)
        return signal.objection(self.platform, self.domain, tried)

    def vet(self, columns: Iterable[str], recorded: Sequence[tuple[str, str]] = ()) -> None:
        """Refuse a configuration that names these columns, listing all that is wrong with it."""
        versions = dict(recorded)
        found = {column: self.objection(column, versions.get(column)) for column in columns}
        if faults := [f"column {column!r}: {why}" for column, why in found.items() if why]:
            more = [f"and {len(faults) - 10} more"] * (len(faults) > 10)
            raise InputError("\n  ".join(["the signal registry refuses this model:", *faults[:10], *more]))

    def restricted(self, schema: Schema, names: Sequence[str]) -> Schema:
        """A schema that leaves out those of `names` that are not allowed, and takes in no column later."""
        refused = {name: why for name in names if (why := self.objection(name))}
        if names and len(refused) == len(names):
            self.vet(names)
        if refused:
            listed = ", ".join(list(refused)[:12]) + (
                f" and {len(refused) - 12:,} more" if len(refused) > 12 else ""
            )
            notice(f"Left out, because {self.registry.path} does not allow them here: {listed}.")
        signals = {name: self.signal(name) for name in names if not schema.declared_kind(name)}
        kinds = [(name, s.kind) for name, s in signals.items() if s and s.kind and s.kind in _DECLARABLE]
        left_out = (*schema.left_out, *refused.items())
        return replace(schema, left_out=left_out, declared=(*schema.declared, *kinds), open=False)

    def recorded(self, schema: Schema) -> Schema:
        """A vetted schema, with the version of each signal that it consumes, and where."""
        versions = dict(schema.signals)
        self.vet(inputs(schema), schema.signals)
        signals = [(name, s.id) for name in inputs(schema) if (s := self.signal(name, versions.get(name)))]
        return replace(schema, signals=tuple(signals), platform=self.platform, domain=self.domain, open=False)

    def at_home(self, schema: Schema) -> "Policy":
        """For a saved model: on its own platform and in its own domain, unless others were given."""
        return replace(self, platform=self.platform or schema.platform, domain=self.domain or schema.domain)


def inputs(schema: Schema) -> list[str]:
    """The columns that a model needs in order to predict. A format's own base margin is no signal."""
    others = (name for name in (schema.roles.base, schema.roles.slice) if name and not name.startswith(":"))
    return list(dict.fromkeys([*schema.column_names, *others]))


def vet_model(
    schema: Schema, signals: PathLike | None = None, platform: str | None = None, domain: str | None = None
) -> None:
    """Refuse a saved model that consumes a signal which the registry, if there is one, does not allow."""
    if policy := Policy.of(signals, platform, domain):
        policy.at_home(schema).vet(inputs(schema), schema.signals)


def read_toml(path: PathLike) -> dict[str, Any]:
    if not Path(path).exists():
        raise InputError(f"there is no file {path}")
    try:
        return tomllib.loads(Path(path).read_text("utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{path} is not TOML in UTF-8: {error}") from error


def convert(table: Any, kind: type[Entry], where: str) -> Entry:
    """A TOML table as a struct, or an error that says where it is wrong and what would be right."""
    try:
        return msgspec.convert(table, kind)
    except msgspec.ValidationError as error:
        text = (
            str(error)
            .replace("$.", "")
            .replace("Object missing", "it lacks the")
            .replace("Object ", "it ")
            .replace("`object`", "a table")
        )
        if unknown := re.fullmatch("it contains unknown field `([^`]*)`", text):
            text = f"unknown key {unknown[1]!r}; {suggest(unknown[1], kind.__struct_fields__)}"
        elif wrong := re.fullmatch("Invalid enum value '(.*)' - at `(status|kind)`", text):
            known = get_args(Status if wrong[2] == "status" else Kind)
            text = f"unknown {wrong[2]} {wrong[1]!r}; {suggest(wrong[1], known)}"
        raise InputError(f"{where}: {text}") from error


def _versions(name: str, table: dict[str, Any], file: str) -> Iterable[Signal]:
    where = f"{file}, signal {name!r}"
    if "@" in name:
        raise InputError(f"{where}: a name cannot hold @; list versions as [signals.NAME.versions.2]")
    shared = convert(table, _Signal, where)
    for number, own in (shared.versions or {"1": {}}).items():
        if not re.fullmatch("0|[1-9][0-9]{0,17}", number):
            raise InputError(f"{where}: version {number!r} is not a whole number")
        entries = (shared, convert(own, _Version, f"{where}, version {number}"))
        fields = {
            k: v for e in entries for k in _Version.__struct_fields__ if (v := getattr(e, k)) is not None
        }
        if "status" not in fields:
            raise InputError(f'{where}: give version {number} a status: "testing", "allowed" or "deprecated"')
        yield Signal(name, int(number), **{"column": name, **fields})
