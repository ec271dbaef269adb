"""Slow readers of VW and LIBSVM text, written from the grammars, and random text to compare them on."""

import math
import re

import numpy as np

NUMBER = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?")
SPELLED = re.compile(r"[+-]?(nan|inf|infinity)", re.IGNORECASE | re.ASCII)
LARGEST = float(np.finfo(np.float32).max)


class Refused(Exception):
    pass


def need(condition):
    if not condition:
        raise Refused


def number(word, low=-LARGEST, high=LARGEST):
    need(NUMBER.fullmatch(word) and low <= float(word) <= high)
    return float(word)


def value(word, scale=1.0):
    """None for text."""
    if not NUMBER.fullmatch(word) and not SPELLED.fullmatch(word):
        return None
    scaled = 0.0 if math.isnan(float(word)) else float(word) * scale
    need(abs(scaled) <= LARGEST)
    return scaled


def words(text):
    return re.findall(r"[^ \t\r]+", text)


def vw_row(line):
    if not words(line):
        return None
    head, *sections = line.split("|")
    need(sections)
    header, row = words(head), {}
    if header and (header[-1].startswith("'") or head[-1] not in " \t\r"):
        row[":tag"] = header.pop().removeprefix("'")
    need(len(header) <= 3)
    for role, word in zip([":label", ":weight", ":base"], header, strict=False):
        row[role] = number(word, low=0 if role == ":weight" else -LARGEST)
    for section in sections:
        first, rest = re.match(r"([^ \t\r]*)(.*)", section, re.DOTALL).groups()
        namespace, scaled, scale = first.partition(":")
        scale, unnamed = number(scale) if scaled else 1.0, 0
        for word in words(rest):
            name, colon, text = word.partition(":")
            amount = value(text, scale) if colon else scale
            if amount is None:
                name, amount = word, 1.0
            elif not name:
                name, unnamed = str(unnamed), unnamed + 1
            row.setdefault(namespace or "features", []).append((name, amount))
    return row


def libsvm_row(line):
    pairs, row = words(line.partition("#")[0]), {}
    if not pairs:
        return None
    if ":" not in pairs[0]:
        row[":label"] = number(pairs.pop(0), -np.finfo(float).max, np.finfo(float).max)
    for word in pairs:
        index, colon, text = word.partition(":")
        need(colon)
        if index.lower() == "qid":
            row[":tag"] = text
        else:
            need(re.fullmatch("[0-9]+", index) and int(index) < 2**63 and value(text) is not None)
            row.setdefault("features", []).append((int(index), value(text)))
    return row


DEFAULTS = {":tag": "", ":weight": 1.0, ":base": 0.0}


def plain(row):
    """A row without what is absent or has its default."""
    return {
        name: cell
        for name, cell in row.items()
        if cell == cell and cell not in (DEFAULTS.get(name), [], None)
    }


def slow_rows(read_row, text):
    """Line number to row, or to "bad"."""
    rows = {}
    for index, line in enumerate(text.split("\n")):
        try:
            if (row := read_row(line)) is not None:
                rows[index] = plain(row)
        except Refused:
            rows[index] = "bad"
    return rows


def fast_rows(parse, text, allocate=np.empty):
    """The same from one of our parsers, with separators where it may read but must not look."""
    data = text.encode() + b"\n"
    memory = allocate(len(data) + 64, np.uint8)
    memory[:] = np.frombuffer(data + b"1 |\n:2 x" * 8, np.uint8)
    parsed, rows = parse(memory[: len(data)]), {}
    for column in parsed.columns.values():
        column.validate(full=True)
    columns = {name: column.to_pylist() for name, column in parsed.columns.items()}
    for index, line in enumerate(parsed.lines.tolist()):
        rows[line] = plain({name: cells[index] for name, cells in columns.items()})
        if index in parsed.faults:
            assert rows[line].keys() <= {":tag"}
            rows[line] = "bad"
    return rows


def same(one, other):
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(same(one[key], other[key]) for key in one)
    if isinstance(one, list | tuple) and type(one) is type(other):
        return len(one) == len(other) and all(map(same, one, other))
    if isinstance(one, float) and isinstance(other, float):
        return math.isclose(one, other, rel_tol=2e-7, abs_tol=1e-44)
    return one == other


NAMES = [
    "a",
    "A",
    "7",
    "007",
    "info",
    "nancy",
    "x=y",
    "新闻",
    "e\u0301",
    "é",
    "#",
    "it's",
    "\x01",
    "features",
]
NAMES += ["n" * size for size in (7, 8, 9, 15, 16, 17, 63, 64, 65, 200)]
SCRAPS = [
    *" \t\r\n|:'#+-.e019\0é",
    "  ",
    "::",
    "||",
    "inf",
    "-Infinity",
    "NaN",
    "1e39",
    "1e999",
    "qid:",
    "9" * 19,
]


def some_number(rng):
    style = rng.choice(
        ["{:.0f}", "{:+.3f}", "{:.7e}", "{:G}", "{!r}", "{:.24f}", "{:.18e}", "1", "0", ".5", "2."]
    )
    return style.format(rng.gauss(0, 10 ** rng.randint(-9, 3)))


def some_blank(rng):
    return rng.choice([" ", " ", " ", "\t", "  "])


def vw_line(rng):
    header = [rng.choice(["1", "-1", "0", "+1.0"]), some_number(rng).lstrip("-"), some_number(rng)]
    line = "".join(word + some_blank(rng) for word in header[: rng.randint(0, 3)])
    line += rng.choice(["", "", "'{} ", "'{}", "{}", "12:30"]).format(rng.choice(NAMES))
    for _ in range(rng.randint(1, 4)):
        line += "|" + rng.choice(["", "{}", "{}", "{}:{}"]).format(rng.choice(NAMES), some_number(rng))
        for _ in range(rng.choice([0, 1, 1, 3, 14])):
            style = rng.choice(["{0}", "{0}:{1}", "{0}:{1}", ":{1}", "{0}:{2}", "{0}:{1}:{1}", "{0}:nan"])
            line += some_blank(rng) + style.format(rng.choice(NAMES), some_number(rng), rng.choice(NAMES))
        line += rng.choice(["", " "])
    return line


def libsvm_line(rng):
    line = rng.choice(["1", "-1", "0", "+1", " 1.0", "2e0", ""]) + rng.choice(["", "", " qid:12"])
    for _ in range(rng.choice([0, 1, 3, 20])):
        index = rng.choice(["{}", "00{}"]).format(rng.getrandbits(rng.choice([3, 20, 63])))
        line += f"{some_blank(rng)}{index}:{some_number(rng)}"
    return line + rng.choice(["", "", " ", " # a 1:2 | #b", "#"])


def some_text(rng, make_line, damage=0):
    ending = rng.choice(["\n", "\n", "\r\n"])
    text = ending.join(make_line(rng) if rng.random() < 0.9 else "" for _ in range(rng.randint(0, 8)))
    text += rng.choice(["", ending])
    for _ in range(damage):
        at = rng.randint(0, len(text))
        text = (
            text[:at] + rng.choice([*SCRAPS, ""]) * rng.choice([1, 1, 1, 40]) + text[at + rng.randint(0, 3) :]
        )
    return text[: rng.randint(0, len(text))] if damage and rng.random() < 0.3 else text
