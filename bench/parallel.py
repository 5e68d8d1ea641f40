"""Times a large distance join in one process and in several, in a throwaway cluster."""

from __future__ import annotations

import argparse
import statistics

from cluster import throwaway_cluster
from harness import SETTINGS, seconds
from sweep import POINTS

QUERY = "SELECT count(*), sum(s.id) FROM probes p JOIN sites s ON ST_DWithin(s.g, p.g, 560)"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--processes", type=int, default=8)
    parser.add_argument(
        "--rows", type=int, default=1_000_000, help="indexed; probes are 8 times as many"
    )
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    with throwaway_cluster(SETTINGS) as cluster:
        session = cluster.connect()
        session.rows(f"""
            CREATE EXTENSION postgis; CREATE EXTENSION gpugist;
            {POINTS.format(name="sites", rows=options.rows)}; CREATE INDEX ON sites USING gist (g);
            {POINTS.format(name="probes", rows=8 * options.rows)};
            ALTER TABLE probes SET (parallel_workers = {options.processes})""")
        session.rows("VACUUM ANALYZE")
        for device in ("cpu", "auto"):
            times: dict[int, list[float]] = {1: [], options.processes: []}
            answers = set()
            for turn in range(options.rounds + 1):
                for processes, own in times.items():
                    session.set(
                        {"gpugist.device": device, "max_parallel_workers_per_gather": processes - 1}
                    )
                    if turn == 0:
                        answers.update(session.rows(QUERY))
                    else:
                        own.append(seconds(session, "auto", QUERY))
            if len(answers) != 1:
                raise SystemExit(f"the answers differ: {answers}")
            one, many = (statistics.median(own) for own in times.values())
            print(
                f"{device}: {one:.2f} s in 1 process, "
                f"{many:.2f} s in {options.processes}: {one / many:.1f}x"
            )


if __name__ == "__main__":
    main()
