"""A search's record, `notes["selection"]`, as tables for the terminal and for the report."""

from typing import Any

from clickwise.model.describe import Table

Record = dict[str, Any]


def contests(selection: Record) -> dict[str, tuple[Record, list[Record]]]:
    """Each contest's winner and trials, under its event. A plain search has one, with no name."""
    if "events" not in selection:
        return {"": (selection["winner"], selection["trials"])}
    records = {"(pooled)": selection["pooled"]} | selection["events"]
    found: dict[str, tuple[Record, list[Record]]] = {}
    for trial in selection["trials"]:
        found.setdefault(trial["event"], (records[trial["event"]]["winner"], []))[1].append(trial)
    return found


def leaders(winner: Record, trials: list[Record]) -> list[Record]:
    """A winning blend, and then the best trial of each family and solver."""
    best: dict[Any, Record] = {}
    for trial in trials:
        if trial["error"] is None:
            best.setdefault((trial["family"], *map(trial["params"].get, ("solver", "streamed"))), trial)
    return [winner] * (winner["family"] == "blend") + list(best.values())


def trials_table(title: str, trials: list[Record]) -> Table:
    rows = []
    for trial in trials:
        if trial.get("error"):
            rows.append(
                [f"{trial['name']} (failed: {trial['error']})", trial["rows"], None, None, None, None]
            )
            continue
        behind, low, high = (
            trial[name] / (trial["log_loss"] - trial["behind"]) for name in ("behind", "low", "high")
        )
        gap = f"{behind:+.2%} ({low:+.2%} to {high:+.2%})" if behind else "winner"
        ratio = trial["observed_rate"] and round(trial["predicted_rate"] / trial["observed_rate"], 3)
        rows.append([trial["name"], trial.get("rows"), trial["log_loss"], gap, trial["auc"], ratio])
    return Table(title, ["model", "rows", "log loss", "behind (95% interval)", "AUC", "pred./obs."], rows)


def events_table(selection: Record) -> Table:
    rows = []
    for name, event in selection["events"].items():
        pooled, own = event.get("pooled_log_loss"), event.get("winner", {})
        rows.append([name, event["rows"], event["uses"], own.get("name"), own.get("log_loss"), pooled])
    return Table("Events", ["event", "rows", "uses", "own winner", "its log loss", "pooled log loss"], rows)


def members_table(winner: Record) -> Table:
    rows = [
        [m["name"], round(m["share"], 3), m["refit_rows"], ", ".join(m["crosses"])]
        for m in winner.get("members", [winner])
    ]
    return Table("In the model", ["model", "share", "refitted on rows", "crosses"], rows)


def sentence(selection: Record) -> str:
    winner, trials = selection["winner"], selection["trials"]
    count = f"{len(trials):,} trial{'s' * (len(trials) != 1)}"
    return (
        f"Winner of {count} in {selection['seconds']:.0f} s: {winner['name']}, with a log loss of "
        f"{winner['log_loss']:.5f} on {selection['validation_rows']:,} later rows."
    )


CAUTION = "Those rows chose the winner, so new rows may score a little worse."
