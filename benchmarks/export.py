"""How small a serving model gets, and what that costs on later rows. Also times calibrated and exported models."""

import argparse
import tempfile
from pathlib import Path

import logs
from harness import per_call, table

import clickwise as cw


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--l1", type=float, nargs="+", default=[1.0, 1.5])
    given = parser.parse_args()
    log, later = logs.path(given.rows, "csv"), next(logs.chunks(min(given.rows, 1_000_000), seed=1))
    default = cw.train(log, "click")
    trained = {f"default (l1 {default.settings.l1:g})": default}
    trained |= {f"l1 {l1:g}": cw.train(log, "click", l1=l1) for l1 in given.l1}
    models = {}
    for name, model in trained.items():
        models[f"{name}, resumable"] = model
        models |= {f"{name}, {bits}-bit export": cw.export(model, precision=bits) for bits in (32, 16)}
    found = []
    with tempfile.TemporaryDirectory() as folder:
        for name, model in models.items():
            model.save(path := Path(folder) / "model.cw")
            found.append((name, model.learner.size(), path.stat().st_size, model.evaluate(later).log_loss))
    *_, whole, baseline = found[0]
    table(
        f"Exports of models of {given.rows:,} rows",
        [
            "Model",
            "Features",
            "File, MB",
            "Of the default's",
            "Bytes a feature: file",
            "memory",
            "Later log loss",
        ],
        (
            [
                *(name, f"{size.features:,}", f"{file / 1e6:.1f}", f"{file / whole:.1%}"),
                *(f"{file / size.features:.1f}", f"{size.bytes / size.features:.0f}"),
                f"{loss:.5f} ({loss / baseline - 1:+.4%})",
            ]
            for name, size, file, loss in found
        ),
    )
    served, rows = cw.export(default, precision=16), later.slice(0, 5000).to_pylist()
    models = {"trained": default, "exported": served}
    models |= {
        f"exported, calibrated{f' by {by}' if by else ''}": cw.calibrate(served, later, by=by)
        for by in (None, "C1")
    }
    loops = {name: lambda model=model: [*map(model.predict_one, rows)] for name, model in models.items()}
    timings = per_call(loops, len(rows))
    table("predict_one", ["Model", "Microseconds"], ([name, f"{s * 1e6:.1f}"] for name, s in timings.items()))


if __name__ == "__main__":
    main()
