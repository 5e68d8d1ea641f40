"""Times a similarity self-join of place names and nearest neighbours among cubes, on each route."""

from __future__ import annotations

import argparse
import statistics
from pathlib import Path

from cluster import Session, throwaway_cluster
from harness import SETTINGS, table_load, timed

NAMES = "SELECT count(*) FROM cities a JOIN cities b ON b.name % a.name"
CUBES = """SELECT sum(n.id) FROM features a, LATERAL (SELECT id FROM features b
           ORDER BY b.v <-> a.v LIMIT 10) n
           WHERE a.id <= {probes}"""
CHECKED_PROBES = 64


def median_seconds(session: Session, device: str, query: str, rounds: int) -> tuple[float, int]:
    """With the answer. The first run is not timed, and the CPU needs none."""
    session.set({"gpugist.device": device})
    runs = [timed(session, query) for _ in range(rounds + 1 if device != "cpu" else 1)]
    return statistics.median(seconds for seconds, _ in runs[-rounds:]), runs[-1][1][0][0]


def names(session: Session, options: argparse.Namespace) -> None:
    table_load(session, "cities", options.data)
    session.rows("CREATE INDEX ON cities USING gist (name gist_trgm_ops)")
    session.rows("VACUUM ANALYZE cities")
    session.rows("SET pg_trgm.similarity_threshold = 0.5; SELECT gpugist.prewarm('cities')")
    for device in ("cpu", *options.devices, "auto"):
        seconds, pairs = median_seconds(session, device, NAMES, options.rounds)
        print(f"similar names, {device}: {seconds:.3f} s for {pairs} pairs", flush=True)


def cubes(session: Session, options: argparse.Namespace) -> None:
    session.rows(f"""
        CREATE TABLE features AS SELECT id, cube(ARRAY(SELECT random()
        FROM generate_series(1, 16) WHERE id > 0)) AS v
        FROM generate_series(1, {options.rows}) id;
        CREATE INDEX ON features USING gist (v) WITH (buffering = off); CREATE INDEX
        ON features (id)""")
    session.rows("VACUUM ANALYZE features")
    session.rows("SELECT gpugist.prewarm('features')")
    few = CUBES.format(probes=CHECKED_PROBES)
    median_seconds(session, "cpu", few, 1)
    seconds, expected = median_seconds(session, "cpu", few, 1)
    print(f"10 nearest cubes, cpu: {seconds / CHECKED_PROBES * 1e6:.0f} us a probe", flush=True)
    for device in options.devices:
        if median_seconds(session, device, few, 0)[1] != expected:
            raise SystemExit(f"{device} found other neighbours than the CPU")
        seconds, _ = median_seconds(session, device, CUBES.format(probes=options.probes), 1)
        if session.value("SELECT fallbacks FROM gpugist.stats"):
            raise SystemExit(f"{device} left some of the work to the CPU")
        print(
            f"10 nearest cubes, {device}: {seconds / options.probes * 1e6:.1f} us a probe",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--devices", nargs="+", default=["cuda:0"])
    parser.add_argument("--data", type=Path, help="a folder with cities.csv.gz, for the names")
    parser.add_argument("--rows", type=int, default=1_000_000, help="of cubes; 0 leaves them out")
    parser.add_argument("--probes", type=int, default=4000)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    settings = {
        **SETTINGS,
        "gpugist.allowed_devices": ",".join(options.devices),
        "work_mem": "256MB",
    }
    with throwaway_cluster(settings) as cluster:
        session = cluster.connect()
        session.rows("CREATE EXTENSION cube; CREATE EXTENSION pg_trgm; CREATE EXTENSION gpugist")
        if options.data:
            names(session, options)
        if options.rows:
            cubes(session, options)


if __name__ == "__main__":
    main()
