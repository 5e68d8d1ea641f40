"""Runs PostgreSQL's and PostGIS's own tests without gpugist and with it forced, and compares.

The sources come from the distribution, by tools/fetch-source, into a temporary folder.
The transcripts stay in build/upstream.
"""

import argparse
import difflib
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from cluster import throwaway_cluster
from judge import differences

CONTRIB = ("cube", "btree_gist", "pg_trgm", "intarray")
SUITES = ("regress", "isolation", *CONTRIB, "postgis")
POSTGIS_TESTS = (
    "regress_index",
    "regress_index_nulls",
    "regress_gist_index_nd",
    "knn_recheck",
    "temporal_knn",
    "computed_columns",
    "estimatedextent",
    "wmsservers",
    "tickets",
)
PROJECT = Path(__file__).resolve().parents[2]
TRANSCRIPTS = PROJECT / "build/upstream"
COUNTS = "SELECT probes - stock_probes, stock_probes, device_probes FROM gpugist.stats"


def pg_config(option):
    return subprocess.check_output([os.environ["BASE_PG_CONFIG"], option], text=True).strip()


def source_fetch(package, folder):
    if not (folder / package).exists():
        subprocess.run([PROJECT / "tools/fetch-source", package, folder / package], check=True)
    return folder / package


def postgres_run(suite, cluster, folder, output):
    """Returns the tests whose output is not the one that the source expects."""
    major = re.search(r"\d+", pg_config("--version"))[0]
    source = source_fetch(f"postgresql-{major}", folder)
    tools = Path(pg_config("--pgxs")).parents[1] / "test"
    home = source / ("contrib" if suite in CONTRIB else "src/test") / suite
    if suite == "regress":
        includes = [f"-I{pg_config('--includedir-server')}", *pg_config("--cppflags").split()]
        build = ["cc", "-w", "-shared", "-fPIC", *includes, "regress.c", "-o", "regress.so"]
        subprocess.run(build, cwd=home, check=True)
        for name in ("autoinc.so", "refint.so"):
            shutil.copy(Path(pg_config("--pkglibdir"), name), home)
        command = [tools / "regress/pg_regress", "--dlpath=.", "--schedule=parallel_schedule"]
    elif suite == "isolation":
        command = [tools / "isolation/pg_isolation_regress", "--schedule=isolation_schedule"]
    else:
        makefile = (home / "Makefile").read_text().replace("\\\n", " ")
        command = [tools / "regress/pg_regress", *re.search(r"REGRESS = (.*)", makefile)[1].split()]
    command += [f"--bindir={cluster.bindir}", f"--host={cluster.home}", "--user=postgres"]
    command += [f"--outputdir={output}", "--load-extension=gpugist"]
    done = subprocess.run(command, cwd=home, capture_output=True, text=True)
    if done.returncode not in (0, 1):
        sys.exit(done.stdout + done.stderr)
    return re.findall(r"^diff .*/results/(\S+)\.out$", diffs_read(output), re.M)


def diffs_read(output):
    diffs = output / "regression.diffs"
    return diffs.read_text(errors="replace") if diffs.exists() else ""


def postgis_run(suite, cluster, folder, output):
    """Its expected files are of another format, and are not read."""
    home = source_fetch("postgis", folder) / "regress"
    cluster.connect().rows("CREATE EXTENSION postgis")
    psql = [cluster.bindir / "psql", "-h", cluster.home, "-U", "postgres", "-Xaq"]
    for test in POSTGIS_TESTS:
        with (output / f"results/{test}.out").open("w") as result:
            command = [*psql, "-v", f"regdir={home}", "-f", f"{test}.sql"]
            subprocess.run(command, cwd=home / "core", stdout=result, stderr=result, check=True)
    return []


def suite_run(suite, folder, settings):
    """Returns each test's transcript, those that were not as expected, and gpugist's counts."""
    output = folder / "output"
    shutil.rmtree(output, ignore_errors=True)
    (output / "results").mkdir(parents=True)
    with throwaway_cluster({"fsync": "off", "max_prepared_transactions": 2, **settings}) as cluster:
        shutil.chown(output / "results", cluster.data.owner())
        cluster.connect().rows("CREATE EXTENSION gpugist")
        run = postgis_run if suite == "postgis" else postgres_run
        unexpected = run(suite, cluster, folder, output)
        counts = cluster.connect().rows(COUNTS)[0]
        if "terminating any other active server processes" in cluster.log.read_text("latin1"):
            sys.exit(f"The server crashed in {suite}.")
    kept = TRANSCRIPTS / suite / settings["gpugist.mode"]
    shutil.copytree(output / "results", kept, dirs_exist_ok=True)
    results = sorted(output.glob("results/*.out"))
    return {path.stem: path.read_text("latin1") for path in results}, unexpected, counts


def suite_judge(suite, folder, device):
    """Returns whether it passed."""
    forced = {
        "shared_preload_libraries": "gpugist",
        "gpugist.mode": "force",
        "gpugist.device": device,
        "gpugist.allowed_devices": "none" if device == "cpu" else device,
    }
    stock, unexpected, _ = suite_run(suite, folder, {"gpugist.mode": "off"})
    ours, _, (batched, left, on_device) = suite_run(suite, folder, forced)
    verdicts = Counter()
    for test in stock.keys() | ours.keys():
        for verdict, before, after in differences(stock.get(test, ""), ours.get(test, "")):
            verdicts[verdict] += 1
            if verdict == "wrong":
                lines = before.splitlines(True), after.splitlines(True)
                sys.stdout.writelines(difflib.unified_diff(*lines, test, "with gpugist", n=12))
    print(
        f"{suite}: {len(stock)} tests; {batched} scans batched ({on_device} on a device), {left} "
        f"handed back; {verdicts['plan']} plans and {verdicts['order']} unordered results differ; "
        f"{verdicts['wrong']} wrong",
        flush=True,
    )
    if unexpected:
        print(f"  Not as the source expects, even without gpugist: {' '.join(unexpected)}")
    # No isolation spec searches by an operator that has a kernel.
    return (batched > 0 or suite == "isolation") and not verdicts["wrong"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=", ".join(SUITES))
    arguments = parser.parse_args()
    for suite in set(arguments.suites) - set(SUITES):
        parser.error(f"there is no suite {suite}, only {', '.join(SUITES)}")
    with tempfile.TemporaryDirectory(prefix="gpugist.") as folder:
        os.chmod(folder, 0o755)
        failed = [
            suite
            for suite in arguments.suites or SUITES
            if not suite_judge(suite, Path(folder), arguments.device)
        ]
    sys.exit(f"Wrong, or nothing batched: {' '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
