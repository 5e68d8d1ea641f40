"""Turns the results of `make bench` into tables and plots."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from suite.measure import Figures

OURS = "gpugist cpu"
SWEEPS = ("batch size", "index size", "resident share")


def grouped(rows: Iterable[Figures], *keys: str) -> dict[str, list[Figures]]:
    groups = defaultdict(list)
    for row in rows:
        groups[", ".join(row[key] for key in keys)].append(row)
    return groups


def table(head: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "".join(f"| {' | '.join(row)} |\n" for row in (head, ["---"] * len(head), *rows))


def cells(row: Figures, ours: Figures) -> list[str]:
    """One that was not timed is not beaten."""
    if row["status"] != "ok":
        return [row["status"], "", "", "", ""]
    energy = row.get("joules", {}).items()
    return [
        f"{row['seconds']:.3f}",
        f"{row['least']:.3f} to {row['most']:.3f} in {row['rounds']}",
        f"{row['seconds'] / ours['seconds']:.2f}" if "seconds" in ours else "",
        f"{row['build']:.2f}" if row.get("build") else "",
        ", ".join(f"{name} {used * 1e6 / row['probes']:.1f}" for name, used in energy),
    ]


def race_table(races: list[Figures]) -> str:
    head = ["Workload", "Contestant", "Seconds", "Rounds", f"Over {OURS}", "Index build, s"]
    lines = []
    for case, rows in grouped(races, "workload", "distribution").items():
        ours = next(row for row in rows if row["contestant"] == OURS)
        lines += [[case, row["contestant"], *cells(row, ours)] for row in rows]
    return table([*head, "Joules a million probes"], lines)


def profile_table(races: list[Figures], bandwidth: float) -> str:
    rows = [row for row in races if "phases" in row and row["status"] == "ok"]
    head = ["Workload", "Contestant", *map(str.capitalize, rows[0]["phases"] if rows else ())]
    lines = [
        [
            f"{row['workload']}, {row['distribution']}",
            row["contestant"],
            *(f"{seconds / row['traced']:.0%}" for seconds in row["phases"].values()),
            f"{row['seconds'] * bandwidth / row['stored_bytes']:.0f}",
            f"{row['link'].get('microseconds', 0) / 1e6 / row['traced']:.0%}",
        ]
        for row in rows
    ]
    return table([*head, "Over reading its data once", "On the link"], lines)


def race_plot(races: list[Figures]) -> Figure:
    workloads = grouped(races, "workload")
    figure = Figure(figsize=(12, 2.6 * ((len(workloads) + 2) // 3)), layout="constrained")
    for place, (workload, rows) in enumerate(workloads.items()):
        axes = figure.add_subplot((len(workloads) + 2) // 3, 3, place + 1, xscale="log")
        names = list(grouped(rows, "contestant"))
        for side, (distribution, own) in enumerate(grouped(rows, "distribution").items()):
            timed = [row for row in own if row["status"] == "ok"]
            places = [names.index(row["contestant"]) + 0.4 * side - 0.2 for row in timed]
            spreads = [
                [abs(row[end] - row["seconds"]) for row in timed] for end in ("least", "most")
            ]
            seconds = [row["seconds"] for row in timed]
            axes.barh(places, seconds, 0.4, xerr=spreads, label=distribution)
        troubles = {
            row["contestant"]: f" ({row['status']})" for row in rows if "seconds" not in row
        }
        axes.set_yticks(range(len(names)), [name + troubles.get(name, "") for name in names])
        axes.set(title=workload, xlabel="seconds", ylim=(len(names) - 0.5, -0.5))
    figure.axes[0].legend()
    return figure


def sweep_plot(sweeps: list[Figures]) -> Figure:
    figure = Figure(figsize=(12, 4), layout="constrained")
    lines = grouped((row for row in sweeps if row["status"] == "ok"), "workload", "contestant")
    for axes, sweep in zip(figure.subplots(1, len(SWEEPS), sharey=True), SWEEPS, strict=True):
        for name, rows in lines.items():
            points = sorted(
                (row["at"], row["seconds"] * 1e9 / row["probes"])
                for row in rows
                if row["sweep"] == sweep
            )
            axes.loglog([x for x, _ in points], [y for _, y in points], ".-", label=name)
        axes.set(xlabel=sweep)
    figure.axes[0].set(ylabel="ns a probe")
    figure.axes[-1].legend(loc="upper left", bbox_to_anchor=(1, 1), fontsize="small")
    return figure


def write(results: dict[str, Any], folder: Path) -> str:
    """Returns the text of the tables."""
    parts = [
        table(["Machine", ""], ([name, str(value)] for name, value in results["machine"].items())),
        race_table(results["races"]),
        profile_table(results["races"], results["machine"]["bytes read a second"]),
        *(table(list(rows[0]), (list(r.values()) for r in rows)) for rows in results["engine"]),
    ]
    (folder / "tables.md").write_text(text := "\n".join(parts))
    race_plot(results["races"]).savefig(folder / "peers.png", dpi=80)
    if results["sweeps"]:
        sweep_plot(results["sweeps"]).savefig(folder / "sweeps.png", dpi=80)
    return text
