"""Times everyday PostGIS, range and text jobs with gpugist off and in auto mode, in one process.

The jobs are in bench/sql/everyday_jobs.sql.  Each must give the same answer both ways.  A gain is
the stock time over gpugist's warm time; the first run makes the images that no earlier job has.
"""

from __future__ import annotations

import argparse
import json
import statistics
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from cluster import Session, throwaway_cluster
from harness import SETTINGS, table_load
from jobs import SQL, Job, filled, job_run, jobs_read, same_rows, statements_of

JOBS = jobs_read("everyday_jobs.sql")
FILES = ("countries", "cities", "rivers", "ipv4_ranges")
EXTENSIONS = ("postgis", "pg_trgm", "btree_gist", "gpugist")

# A mode is timed again until it has had so long, or has had its rounds.
ENOUGH_SECONDS = 0.15
# Under this gain it is hard to tell a loss from noise, so both modes have all their rounds.
CLOSE_GAIN = 0.95
WORST = 10


def tables_make(
    session: Session, data: Path | None, scale: float, real: Sequence[str] = FILES
) -> None:
    session.rows("".join(f"CREATE EXTENSION IF NOT EXISTS {name};" for name in EXTENSIONS))
    session.rows("SELECT setseed(0.5)")
    for name in FILES:
        table_load(session, name, data if name in real else None, max(int(70_000 * scale), 10))
    session.rows(filled((SQL / "everyday_tables.sql").read_text(), {"scale": scale}))
    session.rows("VACUUM ANALYZE")


def job_race(session: Session, job: Job, rounds: int) -> dict[str, Any]:
    """gpugist goes first, so that the stock scan finds its pages and PostGIS's caches warm."""
    statements = statements_of(session, job)
    session.set({"gpugist.mode": "auto"})
    first, answer = job_run(session, job, statements)
    times: dict[str, list[float]] = {"off": [], "auto": []}
    close = False
    for _ in range(rounds):
        for mode, runs in times.items():
            if close or sum(runs) < ENOUGH_SECONDS:
                session.set({"gpugist.mode": mode})
                seconds, rows = job_run(session, job, statements)
                if not same_rows(rows, answer):
                    return {"job": job.name, "status": "wrong answer"}
                runs.append(seconds)
        stock, warm = map(statistics.median, times.values())
        close = stock / warm < CLOSE_GAIN
    figures = {"rows": len(answer), "stock": stock, "first": first, "warm": warm}
    return {"job": job.name, "status": "ok", **figures, "gain": stock / warm}


def jobs_race(session: Session, jobs: list[Job], rounds: int) -> list[dict[str, Any]]:
    print(f"{'job':<48}{'rows':>8}{'stock ms':>10}{'first ms':>10}{'warm ms':>10}{'gain':>8}")
    results = []
    for job in jobs:
        print(f"{job.name:<48}", end="", flush=True)
        results.append(row := job_race(session, job, rounds))
        if row["status"] == "ok":
            times = "".join(f"{row[run] * 1000:10.1f}" for run in ("stock", "first", "warm"))
            print(f"{row['rows']:8}{times}{row['gain']:8.2f}", flush=True)
        else:
            print("THE ROWS DIFFER", flush=True)
    return results


def summary(results: list[dict[str, Any]]) -> str:
    timed = [row for row in results if row["status"] == "ok"]
    if len(timed) < len(results):
        return f"{len(results) - len(timed)} of {len(results)} everyday jobs gave a wrong answer."
    gains = [row["gain"] for row in timed]
    first = statistics.median(row["stock"] / row["first"] for row in timed)
    return (
        f"Over {len(gains)} everyday jobs the median gain is {statistics.median(gains):.1f} times, "
        f"from {min(gains):.2f} to {max(gains):.0f}; {sum(gain < 2 for gain in gains)} gain under "
        f"2 times. On a job's first run the median is {first:.1f}."
    )


def job_profile(session: Session, job: Job) -> None:
    """Prints the plan with each node's time, and what gpugist.why() says."""
    statement = statements_of(session, job)[0]
    session.set({"gpugist.mode": "auto"})
    session.rows("BEGIN")
    reasons = session.rows(
        "SELECT alias, reason FROM gpugist.why(%s) WHERE reason <> ''", statement
    )
    plan = session.rows(f"EXPLAIN (ANALYZE, COSTS OFF) {statement}")
    session.rows("ROLLBACK")
    session.rows("VACUUM")
    print(f"\n== {job.name}\n{statement}\n", *(line for (line,) in plan), sep="\n")
    for alias, reason in reasons:
        print(f"why, for {alias}: {reason}")


def run(
    jobs: list[Job],
    data: Path | None,
    scale: float,
    device: str,
    rounds: int,
    profile: bool = False,
) -> list[dict[str, Any]]:
    allowed = device if ":" in device else "none"
    with throwaway_cluster({**SETTINGS, "gpugist.allowed_devices": allowed}) as cluster:
        session = cluster.connect()
        session.set({"gpugist.device": device})
        print("Making the tables", flush=True)
        tables_make(session, data, scale)
        results = jobs_race(session, jobs, rounds)
        gains = {row["job"]: row.get("gain", 0) for row in results}
        for job in sorted(jobs, key=lambda job: gains[job.name])[:WORST] if profile else ():
            job_profile(session, job)
    return results


def options_read() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="a folder of real data; else it is generated")
    parser.add_argument("--device", default="cpu", help="such as cuda:0")
    parser.add_argument("--only", nargs="+", default=[""], help="parts of the names of some jobs")
    parser.add_argument("--scale", type=float, default=1, help="a factor for the tables' rows")
    parser.add_argument("--rounds", type=int, default=3, help="at most, for each mode")
    parser.add_argument("--profile", action="store_true", help=f"explain the {WORST} worst jobs")
    parser.add_argument("--output", type=Path, default=Path("build/bench-results/everyday.json"))
    options = parser.parse_args()
    options.jobs = [job for job in JOBS if any(part in job.name for part in options.only)]
    if not options.jobs:
        parser.error(f"--only fits none of: {'; '.join(job.name for job in JOBS)}")
    if options.scale <= 0 or options.rounds < 1:
        parser.error("--scale must be above 0, and --rounds at least 1")
    for name in FILES if options.data else ():
        if not (options.data / f"{name}.csv.gz").is_file():
            parser.error(f"{options.data} has no {name}.csv.gz")
    return options


def main() -> int:
    options = options_read()
    results = run(
        options.jobs, options.data, options.scale, options.device, options.rounds, options.profile
    )
    options.output.parent.mkdir(parents=True, exist_ok=True)
    options.output.write_text(json.dumps(results, indent=1))
    print(f"\n{summary(results)}")
    return int(any(row["status"] != "ok" for row in results))


if __name__ == "__main__":
    sys.exit(main())
