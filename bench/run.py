"""Races gpugist against PostgreSQL's own scans and other engines, on the same data and cores.

Every answer is checked against the stock GiST scan's.  It writes results.json, tables.md and plots.
"""

from __future__ import annotations

import argparse
import csv
import json
import os
import re
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import numpy

from cluster import Session, throwaway_cluster, throwaway_folder
from harness import SETTINGS, table_load
from suite import report
from suite.measure import ENOUGH_SECONDS, Figures, stopwatch
from suite.peer import peer_run
from suite.postgres import Postgres
from suite.workloads import PLACES, WORKLOADS, Workload, scaled

BENCH = Path(__file__).resolve().parent
SIZES = {"tiny": 0.002, "quick": 0.1, "full": 1}
EXTENSIONS = ("postgis", "pg_trgm", "pg_prewarm", "gpugist", "gpugist_scene")
INDEX_SHARES = (0.01, 0.1, 1)


def machine(session: Session, cores: int) -> dict[str, Any]:
    processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    block = numpy.ones(1 << 26, "int64")
    return {
        "date": time.strftime("%Y-%m-%d"),
        "processor": processor[1] if processor else os.uname().machine,
        "cores used": cores,
        "bytes read a second": int(block.nbytes / min(stopwatch(block.sum)[0] for _ in range(3))),
        "PostgreSQL": session.value("SHOW server_version"),
        **dict(session.rows("SELECT extname, extversion FROM pg_extension")),
        **dict(session.rows("SELECT name, concat_ws(', ', model, driver) FROM gpugist.devices")),
    }


class Run:
    def __init__(self, postgres: Postgres, folder: Path, options: argparse.Namespace) -> None:
        self.postgres = postgres
        self.folder = folder
        self.options = options
        self.routes = ["cpu", *options.devices]
        self.case: Figures = {}
        self.results: dict[str, Any] = {"races": [], "sweeps": [], "engine": []}

    def record(self, contestant: str, figures: Figures, **sweep: object) -> None:
        row = {**self.case, "contestant": contestant, **sweep, **figures}
        self.results["sweeps" if sweep else "races"].append(row)
        what = " ".join(map(str, [contestant, *sweep.values()]))
        outcome = f"{row['seconds']:.3f} s" if "seconds" in row else row["status"]
        print(f"  {what:<48}{outcome}", flush=True)

    def load(self, workload: Workload, distribution: str) -> None:
        print(f"{workload.name}, {distribution}: {workload.probes:,} probes", flush=True)
        self.postgres.load(workload, distribution, self.folder)
        self.case = {
            "workload": workload.name,
            "distribution": distribution,
            "probes": workload.probes,
            "entries": self.postgres.session.value("SELECT count(*) FROM b"),
        }

    def peer(self, job: dict[str, object], limit: float) -> Figures:
        job |= {"folder": str(self.folder), "expected": self.postgres.expected}
        job |= {"cores": self.options.cores, "rounds": self.options.rounds}
        figures = peer_run(self.options.peers, job, limit)
        if "version" in figures:
            self.results["machine"][job["peer"]] = figures.pop("version")
        return figures

    def race(self, workload: Workload, distribution: str) -> None:
        postgres = self.postgres
        gist, *others = workload.postgres.forms
        self.load(workload, distribution)
        self.record("stock GiST", stock := postgres.stock(gist))
        for route in self.routes:
            self.record(f"gpugist {route} cold", postgres.cold(route))
            self.record(f"gpugist {route}", {**postgres.warm(route), **postgres.profile()})
            if self.options.sweeps and distribution == "uniform":
                for sweep, at, figures in postgres.sweeps(route):
                    self.record(route, figures, sweep=sweep, at=round(at, 2))
        if self.options.devices:
            self.record("gpugist auto", postgres.warm("auto"))
        for form in others:
            self.record(f"stock {form.name}", postgres.stock(form))
        for name, engine in workload.peers.items():
            for form in engine.forms:
                job = {"peer": name, "a": engine.a, "b": engine.b, "query": form.query}
                figures = self.peer({**job}, 4 * ENOUGH_SECONDS + stock["seconds"])
                self.record(f"{name} {form.name}".strip(), figures)

    def index_sizes(self, workload: Workload) -> None:
        """With a tenth of the probes, as each size needs its own stock answer."""
        for share in INDEX_SHARES:
            self.load(scaled(workload, 0.1, share), "uniform")
            self.postgres.stock(workload.postgres.forms[0], rounds=0)
            for route in self.routes:
                figures = self.postgres.warm(route)
                self.record(route, figures, sweep="index size", at=self.case["entries"])

    def engine(self) -> None:
        small = {} if self.options.size == "full" else {"GPUGIST_SMALL": "1"}
        for job in ("search", "nearest", "rays", *(["primitives"] if self.options.devices else [])):
            print(f"the engine alone: {job}", flush=True)
            command = [str(BENCH.parent / "build/engine-bench"), job, *self.options.devices]
            lines = subprocess.check_output(command, env={**os.environ, **small}, text=True)
            rows = csv.DictReader(lines.splitlines())
            self.results["engine"].append([{"engine": job, **row} for row in rows])


def options_read() -> tuple[argparse.Namespace, list[Workload]]:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", choices=SIZES, default="quick")
    parser.add_argument("--data", type=Path, help="a folder of real data; else it is generated")
    parser.add_argument("--devices", nargs="*", default=[], help="besides the CPU, such as cuda:0")
    parser.add_argument("--cores", type=int, default=1, help="for every contestant")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--only", default="", help="a part of the names of some workloads")
    parser.add_argument("--no-sweeps", dest="sweeps", action="store_false")
    parser.add_argument("--peers", default=sys.executable, help="the Python that has the peers")
    parser.add_argument("--output", type=Path, default=Path("build/bench-results"))
    options = parser.parse_args()
    scale = SIZES[options.size]
    workloads = [scaled(each, scale, scale) for each in WORKLOADS if options.only in each.name]
    if not workloads:
        parser.error(f"--only fits none of: {', '.join(each.name for each in WORKLOADS)}")
    if not 1 <= options.cores <= len(os.sched_getaffinity(0)) or options.rounds < 1:
        parser.error("--cores and --rounds must be at least 1, and the machine must have the cores")
    for name in tables_needed(workloads) if options.data else ():
        if not (options.data / f"{name}.csv.gz").is_file():
            parser.error(f"{options.data} has no {name}.csv.gz")
    return options, workloads


def tables_needed(workloads: list[Workload]) -> list[str]:
    return sorted({"cities", *(name for workload in workloads for name in workload.needs)})


def main() -> int:
    options, workloads = options_read()
    options.output.mkdir(parents=True, exist_ok=True)
    # A device's service needs a core of its own.
    if not options.devices:
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: options.cores])
    settings = {
        **SETTINGS,
        "gpugist.allowed_devices": ",".join(options.devices) or "none",
        "gpugist.device_timeout": "2min",
        "max_parallel_workers_per_gather": options.cores - 1,
        "pg_trgm.similarity_threshold": 0.5,
        "enable_sort": "off",  # only a scan by distance breaks ties among triangles in one way
    }
    with throwaway_cluster(settings) as cluster, throwaway_folder() as folder:
        run = Run(Postgres(cluster, options.rounds), Path(folder), options)
        session = run.postgres.session
        session.rows("".join(f"CREATE EXTENSION {name};" for name in EXTENSIONS))
        session.rows("""SELECT setseed(0.5); CREATE TABLE tiny AS SELECT point(i, i) AS p
                        FROM generate_series(1, 999) i; CREATE INDEX ON tiny USING gist (p)""")
        for name in tables_needed(workloads):
            table_load(session, name, options.data, int(171_000 * SIZES[options.size]))
        run.results["machine"] = machine(session, options.cores)
        run.results["machine"]["data"] = "real" if options.data else "generated"
        for workload in workloads:
            for distribution in PLACES:
                run.race(workload, distribution)
            if options.sweeps and workload.entries > 0:
                run.index_sizes(workload)
    if not options.only:
        run.engine()
    (options.output / "results.json").write_text(json.dumps(run.results, indent=1))
    print(f"\n{report.write(run.results, options.output)}\nThe files are in {options.output}.")
    ours = [row for row in run.results["races"] if row["contestant"].startswith("gpugist")]
    return int(any(row["status"] != "ok" for row in ours + run.results["sweeps"]))


if __name__ == "__main__":
    sys.exit(main())
