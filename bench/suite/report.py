"""Turns the results of `make bench` into tables and plots."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from suite.measure import Figures
from suite.peer import PEERS

OURS = "gpugist cpu"
STOCK = "stock GiST"
SWEEPS = ("batch size", "index size", "resident share")


def grouped(rows: Iterable[Figures], *keys: str) -> dict[str, list[Figures]]:
    groups = defaultdict(list)
    for row in rows:
        groups[", ".join(row[key] for key in keys)].append(row)
    return groups


def table(head: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "".join(f"| {' | '.join(row)} |\n" for row in (head, ["---"] * len(head), *rows))


Case = dict[str, Figures]  # by contestant


def cases_of(results: dict[str, Any]) -> dict[str, Case]:
    """A case's name has its distribution only if the run had several."""
    races = results["races"]
    keys = ["workload", "distribution"][: len(grouped(races, "distribution"))]
    return {
        name: {row["contestant"]: row for row in rows}
        for name, rows in grouped(races, *keys).items()
    }


def best(case: Case, *names: str) -> Figures:
    """The quickest contestant that has one of those names, or is a form of one."""
    rows = [row for name, row in case.items() if name.startswith(names)]
    return min(rows, key=lambda row: row.get("seconds", float("inf")), default={})


def contender(case: Case, route: str = "cpu") -> Figures:
    """With no index the others build a tree each time, so they are set against the cold run."""
    return case.get(f"gpugist {route}{' cold' if case[OURS]['unindexed'] else ''}", {})


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 10 else f"{value:.1f}"


def milliseconds(row: Figures) -> str:
    return number(row["seconds"] * 1000) if "seconds" in row else row.get("status", "")


def ratio(row: Figures, ours: Figures) -> str:
    """One that was not timed is not beaten."""
    timed = "seconds" in row and "seconds" in ours
    return number(row["seconds"] / ours["seconds"]) if timed else ""


def cpu_table(cases: dict[str, Case]) -> str:
    """With the index build is the cold time and that of CREATE INDEX."""
    head = ["Milliseconds", "Stock GiST", *PEERS, "gpugist", "Cold", "With index build"]
    lines = []
    for name, case in cases.items():
        stock, ours, cold = case.get(STOCK, {}), case[OURS], case[f"{OURS} cold"]
        built = {"seconds": cold["seconds"] + cold["build"]} if "seconds" in cold else cold
        rows = [stock, *(best(case, peer) for peer in PEERS), ours, cold, built]
        gains = [ratio(other, contender(case)) for other in (stock, best(case, *PEERS))]
        lines.append([name, *map(milliseconds, rows), *gains])
    note = (
        "Where there is no index, every time but the warm one includes building a tree or an "
        "index, and the gains are those of the cold run."
    )
    return table([*head, "Gain over stock", "Over the best peer"], lines) + f"\n{note}\n"


def device_table(cases: dict[str, Case], devices: list[str]) -> str:
    routes = ["cpu", *(f"{device}{run}" for device in devices for run in ("", " cold")), "auto"]
    lines = []
    for name, case in cases.items():
        rows = [case.get(STOCK, {}), *(case[f"gpugist {route}"] for route in routes)]
        lines.append([name, *map(milliseconds, rows), ratio(rows[1], rows[2])])
    return table(["Milliseconds", "Stock GiST", *routes, f"Gain of {devices[0]} over cpu"], lines)


def spatialbench_table(rows: list[Figures], scale: float) -> str:
    head = [f"SpatialBench at scale factor {scale:g}, ms", *grouped(rows, "route")]
    queries = grouped(rows, "query").items()
    return table(head, ([query, *map(milliseconds, own)] for query, own in queries))


def cells(row: Figures, ours: Figures) -> list[str]:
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


def race_plot(results: dict[str, Any], gpu_results: dict[str, Any]) -> Figure:
    """The first device's times are those of the second run, which may be of another machine."""
    cases = cases_of(results)
    cores = results["machine"]["cores used"]
    series = {
        "PostgreSQL": ("s", "0.55", [case.get(STOCK, {}) for case in cases.values()]),
        "the best peer": ("D", "tab:orange", [best(case, *PEERS) for case in cases.values()]),
        f"gpugist, {'one core' if cores == 1 else f'{cores} cores'}": (
            "o",
            "tab:blue",
            [contender(case) for case in cases.values()],
        ),
    }
    for device in gpu_results["devices"][:1]:
        theirs = {
            same_work(case[OURS]): contender(case, device)
            for case in cases_of(gpu_results).values()
        }
        rows = [theirs.get(same_work(case[OURS]), {}) for case in cases.values()]
        if not any(rows):
            raise ValueError("the two runs have no workload of the same size and data")
        model = gpu_results["machine"][device].split(",")[0]
        series[f"gpugist, {model}"] = ("^", "tab:green", rows)
    figure = Figure(figsize=(9, 1.4 + 0.22 * len(cases)), layout="constrained")
    axes = figure.add_subplot(
        xscale="log", xlabel="milliseconds: warm, or cold where there is no index"
    )
    for label, (marker, colour, rows) in series.items():
        places = [place for place, row in enumerate(rows) if "seconds" in row]
        times = [rows[place]["seconds"] * 1000 for place in places]
        axes.plot(times, places, marker, color=colour, label=label)
    axes.set_yticks(range(len(cases)), list(cases))
    axes.set_ylim(len(cases) - 0.5, -0.5)
    axes.xaxis.set_major_formatter("{x:,g}")
    axes.grid(color="0.9")
    axes.legend(loc="lower right", bbox_to_anchor=(1, 1), ncol=2, frameon=False)
    return figure


def same_work(row: Figures) -> tuple[object, ...]:
    return tuple(row[key] for key in ("workload", "distribution", "probes", "entries", "data"))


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
    """Returns the main tables.  In tables.md, every contestant's figures follow them."""
    cases = cases_of(results)
    main = [
        table(["Machine", ""], ([name, str(value)] for name, value in results["machine"].items())),
        cpu_table(cases),
        *([device_table(cases, results["devices"])] if results["devices"] else []),
        *results["summaries"],
    ]
    details = [
        race_table(results["races"]),
        profile_table(results["races"], results["machine"]["bytes read a second"]),
        *(table(list(rows[0]), (list(r.values()) for r in rows)) for rows in results["engine"]),
    ]
    (folder / "tables.md").write_text("\n".join(main + details))
    race_plot(results, results).savefig(folder / "peers.png", dpi=100)
    if results["sweeps"]:
        sweep_plot(results["sweeps"]).savefig(folder / "sweeps.png", dpi=80)
    return "\n".join(main)
