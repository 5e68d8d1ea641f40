"""Races gpugist against PostgreSQL's own scans and other engines, on the same data and cores.

Every answer is checked against the first, which is the stock GiST scan's wherever that is run.
Then come the everyday jobs, SpatialBench and the engine alone.  It writes results.json, tables.md
and plots.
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
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy

import everyday
import spatialbench
from cluster import Session, throwaway_cluster, throwaway_folder
from harness import SETTINGS, table_load
from suite import report
from suite.measure import Figures, stopwatch
from suite.peer import PEERS, peer_run
from suite.postgres import Postgres
from suite.workloads import MILLION, PLACES, WORKLOADS, Form, Workload, scaled

BENCH = Path(__file__).resolve().parent
EXTENSIONS = ("postgis", "pg_trgm", "pg_prewarm", "gpugist", "gpugist_scene")
INDEX_SHARES = (0.01, 0.1, 1)


@dataclass(frozen=True)
class Size:
    rows: float  # a factor for the workloads
    everyday: float  # the --scale of everyday.py
    spatialbench: float  # its scale factor
    enough: float  # seconds, after which a contestant gets no further round
    limit: float  # seconds for one run of a peer, for each million probes of the full size
    thorough: bool = False  # whether it has both distributions, SP-GiST, sweeps and 3 cold rounds


SIZES = {
    "tiny": Size(0.002, 0.01, 0.001, 1, 10),
    "quick": Size(0.1, 1, 0.01, 0.5, 2),
    "full": Size(1, 1, 1, 8, 60, thorough=True),
}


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
        self.size = SIZES[options.size]
        self.routes = ["cpu", *options.devices]
        self.case: Figures = {}
        self.results: dict[str, Any] = {"races": [], "sweeps": [], "engine": [], "summaries": []}
        self.results["devices"] = options.devices
        self.failed = False

    def record(self, contestant: str, figures: Figures, **sweep: object) -> None:
        row = {**self.case, "contestant": contestant, **sweep, **figures}
        self.results["sweeps" if sweep else "races"].append(row)
        self.failed |= row["status"] != "ok" and not contestant.startswith(tuple(PEERS))
        what = " ".join(map(str, [contestant, *sweep.values()]))
        outcome = f"{row['seconds']:.3f} s" if "seconds" in row else row["status"]
        print(f"  {what:<48}{outcome}", flush=True)

    def save(self) -> None:
        (self.options.output / "results.json").write_text(json.dumps(self.results, indent=1))

    def load(self, workload: Workload, distribution: str) -> None:
        print(f"{workload.name}, {distribution}: {workload.probes:,} probes", flush=True)
        self.postgres.load(workload, distribution, self.folder if workload.peers else None)
        self.case = {
            "workload": workload.name,
            "distribution": distribution,
            "probes": workload.probes,
            "entries": self.postgres.session.value("SELECT count(*) FROM b"),
            "unindexed": bool(workload.unindexed),
            "data": self.results["machine"]["data"],
        }

    def peers(self, workload: Workload) -> None:
        job: dict[str, object] = {"folder": str(self.folder), "expected": self.postgres.expected}
        job |= {"cores": self.options.cores, "rounds": self.options.rounds}
        job |= {"answer": workload.answer, "unindexed": bool(workload.unindexed)}
        millions = max(1, workload.probes / self.size.rows / MILLION)
        job |= {"enough": self.size.enough, "limit": self.size.limit * millions}
        for peer, engine in workload.peers.items():
            found = peer_run(self.options.peers, {**job, **asdict(engine), "peer": peer})
            for form, figures in found.items():
                if "version" in figures:
                    self.results["machine"][peer] = figures.pop("version")
                self.record(f"{peer} {form}".strip(), figures)

    def stock(self, workload: Workload, form: Form) -> float:
        """Returns the time of the index build."""
        build = self.postgres.choose(form)
        if self.options.stock:
            figures = self.postgres.stock()
            if workload.unindexed and "seconds" in figures:
                figures |= {end: figures[end] + build for end in ("seconds", "least", "most")}
            self.record(f"stock {form.name}", {**figures, "build": build})
        return build

    def race(self, workload: Workload, distribution: str) -> None:
        postgres = self.postgres
        gist, *others = workload.postgres.forms
        self.load(workload, distribution)
        build = self.stock(workload, gist) if workload.stock else 0
        if workload.unindexed:
            build = postgres.choose(Form("", workload.unindexed))
        for route in self.routes:
            cold = postgres.cold(route, min(self.options.rounds, 3 if self.size.thorough else 1))
            self.record(f"gpugist {route} cold", {**cold, "build": build})
            self.record(f"gpugist {route}", {**postgres.warm(route), **postgres.profile()})
            if self.swept(workload) and distribution == self.options.distributions[0]:
                for sweep, at, figures in postgres.sweeps(route):
                    self.record(route, figures, sweep=sweep, at=round(at, 2))
        if self.options.devices:
            self.record("gpugist auto", postgres.warm("auto"))
        for form in others if self.options.stock else ():
            if self.size.thorough or form.name != "SP-GiST":
                self.stock(workload, form)
        self.peers(workload)

    def swept(self, workload: Workload) -> bool:
        return bool(self.options.sweeps) and not workload.unindexed

    def index_sizes(self, workload: Workload) -> None:
        """With a tenth of the probes, as each size needs its own stock answer."""
        for share in INDEX_SHARES:
            self.load(scaled(workload, 0.1, share), self.options.distributions[0])
            self.postgres.choose(workload.postgres.forms[0])
            self.postgres.timed({"gpugist.mode": "off"}, 0)
            for route in self.routes:
                figures = self.postgres.warm(route)
                self.record(route, figures, sweep="index size", at=self.case["entries"])

    def everyday(self) -> None:
        device = self.routes[:2][-1]
        print(f"\nEveryday jobs, on {device}", flush=True)
        found = everyday.run(
            everyday.JOBS,
            self.options.data,
            self.size.everyday,
            device,
            min(self.options.rounds, 3),
        )
        self.results["everyday"] = found
        self.results["summaries"].append(f"{everyday.summary(found)} They ran on {device}.\n")
        self.failed |= any(row["status"] != "ok" for row in found)

    def spatialbench(self) -> None:
        generator = spatialbench.generator_find(Path(self.options.peers).parent)
        if not generator:
            self.results["summaries"].append("SpatialBench was left out: there is no generator.\n")
            return
        print(f"\nSpatialBench, at scale factor {self.size.spatialbench}", flush=True)
        routes = ["stock"] * self.options.stock + self.routes
        found = spatialbench.run(generator, self.size.spatialbench, routes, self.options.cores)
        self.results["spatialbench"] = found
        self.results["summaries"].append(report.spatialbench_table(found, self.size.spatialbench))
        self.failed |= any(row["status"] == "wrong answer" for row in found)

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
    parser.add_argument("--rounds", type=int, default=5, help="at most, for each contestant")
    parser.add_argument("--only", default="", help="a part of the names of some workloads")
    parser.add_argument("--races-only", action="store_true", help="which --only implies")
    parser.add_argument("--distributions", nargs="+", choices=PLACES, help="skewed; at full, both")
    parser.add_argument("--sweeps", action=argparse.BooleanOptionalAction, help="on at full size")
    parser.add_argument("--no-stock", dest="stock", action="store_false", help="saves its time")
    parser.add_argument("--peers", default=sys.executable, help="the Python that has the peers")
    parser.add_argument("--output", type=Path, default=Path("build/bench-results"))
    options = parser.parse_args()
    thorough, scale = SIZES[options.size].thorough, SIZES[options.size].rows
    options.sweeps = thorough if options.sweeps is None else options.sweeps
    options.distributions = options.distributions or (list(PLACES) if thorough else ["skewed"])
    workloads = [scaled(each, scale, scale) for each in WORKLOADS if options.only in each.name]
    if not workloads:
        parser.error(f"--only fits none of: {', '.join(each.name for each in WORKLOADS)}")
    if not 1 <= options.cores <= len(os.sched_getaffinity(0)) or options.rounds < 1:
        parser.error("--cores and --rounds must be at least 1, and the machine must have the cores")
    options.races_only |= bool(options.only)
    files = tables_needed(workloads) + ([] if options.races_only else list(everyday.FILES))
    for name in files if options.data else ():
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
    }
    with throwaway_cluster(settings) as cluster, throwaway_folder() as folder:
        run = Run(
            Postgres(cluster, options.rounds, SIZES[options.size].enough), Path(folder), options
        )
        session = run.postgres.session
        session.rows("".join(f"CREATE EXTENSION {name};" for name in EXTENSIONS))
        session.rows("""SELECT setseed(0.5); CREATE TABLE tiny AS SELECT point(i, i) AS p
                        FROM generate_series(1, 999) i; CREATE INDEX ON tiny USING gist (p)""")
        for name in tables_needed(workloads):
            table_load(session, name, options.data, int(171_000 * run.size.rows))
        run.results["machine"] = machine(session, options.cores)
        run.results["machine"]["data"] = "real" if options.data else "generated"
        for workload in workloads:
            for distribution in options.distributions:
                run.race(workload, distribution)
            if run.swept(workload) and workload.entries > 0:
                run.index_sizes(workload)
            run.save()
    if not options.races_only:
        run.everyday()
        run.spatialbench()
        run.engine()
        run.save()
    print(f"\n{report.write(run.results, options.output)}\nThe files are in {options.output}.")
    return int(run.failed)


if __name__ == "__main__":
    sys.exit(main())
