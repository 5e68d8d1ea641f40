"""Counts the instructions of a transaction of `pgbench -S`, without gpugist and with it preloaded.

Valgrind counts those of two backends, one of which runs twice as many transactions, so that
starting and stopping cancel out. Exits with 1 if gpugist adds more than 1%.
"""

from __future__ import annotations

import argparse
import shlex
import subprocess
import sys

from cluster import Cluster, throwaway_cluster

MOST_LOSS = 0.01

# So that the two backends are the busiest of the server's processes.
FEWEST_TRANSACTIONS = 2000


def pgbench(cluster: Cluster, *arguments: str) -> None:
    command = [str(cluster.bindir / "pgbench"), "-h", str(cluster.home), "-U", "postgres"]
    subprocess.run([*command, *arguments, "postgres"], check=True, capture_output=True)


def transaction_instructions(cluster: Cluster, protocol: str, transactions: int) -> float:
    counter = cluster.home / "counted-postgres"
    counter.write_text(
        "#!/bin/sh\nexec valgrind -q --tool=cachegrind --cache-sim=no"
        f' --cachegrind-out-file=count.%p {shlex.quote(str(cluster.bindir))}/postgres "$@"\n'
    )
    counter.chmod(0o755)
    cluster.start("-p", str(counter), "-t", "600")
    postmaster = (cluster.data / "postmaster.pid").read_text().split()[0]
    for count in (transactions, 2 * transactions):
        pgbench(cluster, "-nS", "-M", protocol, "-t", str(count), "--random-seed=1")
    cluster.stop("smart")
    # It removes its pid file before Valgrind writes its count.
    subprocess.run(["tail", f"--pid={postmaster}", "-f", "/dev/null"], check=True)
    totals = []
    for file in cluster.home.glob("count.*"):
        totals.append(int(file.read_text().rpartition("summary:")[2]))
        file.unlink()
    short, long = sorted(totals)[-2:]
    return (long - short) / transactions


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--transactions", type=int, default=5000)
    options = parser.parse_args()
    if options.transactions < FEWEST_TRANSACTIONS:
        parser.error(f"--transactions must be at least {FEWEST_TRANSACTIONS}")
    figures: dict[str, list[float]] = {"simple": [], "prepared": []}
    with throwaway_cluster({"autovacuum": "off", "fsync": "off"}) as cluster:
        pgbench(cluster, "-i")
        session = cluster.connect()
        session.rows("CREATE EXTENSION gpugist")
        session.close()
        cluster.stop()
        for preloaded in ("", "gpugist"):
            cluster.configure({"shared_preload_libraries": preloaded})
            for protocol, own in figures.items():
                own.append(transaction_instructions(cluster, protocol, options.transactions))
    print(f"{'protocol':<10}{'without':>10}{'with':>10}{'loss':>8}")
    for protocol, (without, with_it) in figures.items():
        print(f"{protocol:<10}{without:>10.0f}{with_it:>10.0f}{with_it / without - 1:>8.2%}")
    return int(any(with_it > without * (1 + MOST_LOSS) for without, with_it in figures.values()))


if __name__ == "__main__":
    sys.exit(main())
