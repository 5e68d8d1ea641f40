"""Runs the forms of one peer, in the peers' own Python: a job on stdin, a line for each on stdout.

Loading and making geometries are not timed.  SedonaDB and DuckDB build an index inside each join.
The others build theirs and prepare their shapes beforehand, as PostgreSQL does, unless the
workload is one without an index.
"""

from __future__ import annotations

import importlib.metadata
import importlib.resources
import json
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from suite.measure import Figures, measure, stopwatch

Job = dict[str, Any]
Query = Callable[[], Any]
# Takes a form's query and index, builds whatever it can beforehand, and returns the rest.
Build = Callable[[str, str], Query]


def plain(job: Job, table: str) -> Any:
    import pyarrow.csv

    types = {name: "float64" for name in ("x", "y", "x2", "y2")} | {"id": "int32"}
    options = pyarrow.csv.ReadOptions(block_size=1 << 26)
    converting = pyarrow.csv.ConvertOptions(column_types=types)
    return pyarrow.csv.read_csv(f"{job['folder']}/{table}.csv", options, None, converting)


def sedona(job: Job) -> Build:
    import sedonadb

    db = sedonadb.connect()
    db.sql(f"SET datafusion.execution.target_partitions = {job['cores']}").execute()
    db.sql("SET sedona.spatial_join.spatial_join_reordering = false").execute()
    for table in "ab":
        db.create_data_frame(plain(job, table)).to_view("plain", overwrite=True)
        db.sql(f"SELECT id, {job[table]} FROM plain").to_memtable().to_view(table)

    def rows(query: str) -> Any:
        return zip(*db.sql(query).to_arrow_table().to_pydict().values(), strict=True)

    return lambda query, _: lambda: rows(query)


def duck(job: Job) -> Build:
    import duckdb

    db = duckdb.connect(config={"threads": job["cores"]})
    copies = importlib.resources.files("duckdb_extension_spatial") / "extensions"
    db.load_extension(str(copies / f"v{duckdb.__version__}" / "spatial.duckdb_extension"))
    db.execute("SET disabled_optimizers = 'join_order,build_side_probe_side'")
    db.execute("SET enable_progress_bar = false")
    for table in "ab":
        db.register("plain", plain(job, table))
        db.execute(f"CREATE TABLE {table} AS SELECT id, {job[table]} FROM plain")
    return lambda query, _: lambda: db.execute(query).fetchall()


class Arrays:
    """For the peers that take arrays and return pairs of places in them."""

    def __init__(self, job: Job) -> None:
        self.job = job
        self.a, self.b = (
            {name: table[name].to_numpy() for name in table.column_names}
            for table in (plain(job, "a"), plain(job, "b"))
        )

    def answer(self, in_a: Any, in_b: Any) -> Any:
        import numpy

        a, b = self.a["id"], self.b["id"]
        if self.job["answer"] == "pairs":
            return [(len(in_a), a[in_a].sum(dtype="int64") + b[in_b].sum(dtype="int64"))]
        counts = numpy.bincount(in_b)
        totals = numpy.bincount(in_b, a[in_a]) if self.job["answer"] == "sums" else counts
        return zip(b[counts.nonzero()], totals[counts.nonzero()], strict=True)

    def shared(self, search: Callable[[Any], Any], probes: Any) -> Any:
        """Shares the probes out among threads, as a search releases the interpreter's lock."""
        import numpy

        cores = self.job["cores"]

        def part(first: int) -> Any:
            asked, found = search(probes[first::cores])
            return asked * cores + first, found

        if cores == 1:
            return search(probes)
        with ThreadPoolExecutor(cores) as pool:
            return numpy.hstack(list(pool.map(part, range(cores))))


def strtree(job: Job) -> Build:
    import shapely

    def shapes(table: dict[str, Any]) -> Any:
        if "wkt" in table:
            return shapely.from_wkt(table["wkt"])
        if "x2" in table:
            return shapely.box(table["x"], table["y"], table["x2"], table["y2"])
        return shapely.points(table["x"], table["y"])

    arrays = Arrays(job)
    a, b = shapes(arrays.a), shapes(arrays.b)
    measures = {
        "areas": lambda a, b: shapely.area(shapely.intersection(a, b)),
        "distances": shapely.distance,
    }

    def build(method: str, side: str) -> Query:
        predicate, *distance = method.split()
        entries, probes = (a, b) if side == "a" else (b, a)
        tree = shapely.STRtree(entries)
        if not job["unindexed"]:  # a search prepares them too, but for one use
            shapely.prepare(probes)

        def search(some: Any) -> Any:
            if predicate == "nearest":
                return tree.query_nearest(some, all_matches=False)
            return tree.query(some, predicate, *map(float, distance))

        def query() -> Any:
            asked, found = arrays.shared(search, probes)
            in_a, in_b = (found, asked) if side == "a" else (asked, found)
            if measured := measures.get(job["answer"]):
                return [(len(in_a), round(measured(a[in_a], b[in_b]).sum() * 1e3))]
            return arrays.answer(in_a, in_b)

        return query

    return build


def kdtree(job: Job) -> Build:
    import numpy
    from scipy.spatial import cKDTree

    arrays = Arrays(job)
    a, b = (numpy.column_stack([table["x"], table["y"]]) for table in (arrays.a, arrays.b))

    def build(method: str, _: str) -> Query:
        predicate, argument = method.split()
        tree = cKDTree(b)

        def search(probes: Any) -> Any:
            if predicate == "nearest":
                k = int(argument)
                return numpy.arange(len(probes)).repeat(k), tree.query(probes, k)[1].ravel()
            asking = cKDTree(probes, balanced_tree=False)
            pairs = asking.sparse_distance_matrix(tree, float(argument), output_type="ndarray")
            return pairs["i"], pairs["j"]

        return lambda: arrays.answer(*arrays.shared(search, a))

    return build


PEERS = {
    "SedonaDB": (sedona, "sedonadb"),
    "DuckDB": (duck, "duckdb"),
    "Shapely": (strtree, "shapely"),
    "cKDTree": (kdtree, "scipy"),
}


def form_time(job: Job, build: Build, form: dict[str, str], limit: float) -> Figures:
    """A run that outlasts the limit ends the process, as nothing else stops every peer."""

    def built() -> Query:
        return build(form["query"], form["index"])

    seconds, query = (0, lambda: built()()) if job["unindexed"] else stopwatch(built)

    def run() -> Any:
        signal.setitimer(signal.ITIMER_REAL, limit)
        rows = query()
        signal.setitimer(signal.ITIMER_REAL, 0)
        return rows

    figures, _ = measure(run, job["expected"], job["rounds"], job["enough"])
    return {**figures, "build": seconds if form["index"] else 0}


def forms_time(job: Job) -> Iterator[Figures]:
    """A later join order is stopped once it is clearly slower than the one before."""
    load, package = PEERS[job["peer"]]
    try:
        build = load(job)
    except ImportError as error:
        yield from ({"status": "missing", "cause": str(error)} for _ in job["forms"])
        return
    limits: dict[str, float] = {}
    for form in job["forms"]:
        figures = form_time(job, build, form, limits.get(form["name"], float(job["limit"])))
        if figures["status"] == "ok":
            limits[form["name"]] = 1.5 * figures["most"] + 0.1
        yield {**figures, "version": importlib.metadata.version(package)}


def peer_run(python: str, job: Job) -> dict[str, Figures]:
    """Runs this module in that Python, and returns the best figures for each name of a form."""
    found: list[Figures] = []
    while forms := job["forms"][len(found) :]:
        done = subprocess.run(
            [python, "-W", "ignore", "-m", "suite.peer"],
            input=json.dumps({**job, "forms": forms}),
            cwd=Path(__file__).resolve().parents[1],
            capture_output=True,
            text=True,
        )
        found += map(json.loads, done.stdout.splitlines())
        if done.returncode == -signal.SIGALRM:
            found.append({"status": f"over {job['limit']:g} s"})
        elif done.returncode != 0 or not done.stdout:
            print(done.stderr, file=sys.stderr)
            found.append({"status": "failed", "cause": done.stderr})
    best: dict[str, Figures] = {}
    for form, figures in zip(job["forms"], found, strict=False):
        best[form["name"]] = min(
            best.get(form["name"], figures), figures, key=lambda f: f.get("seconds", float("inf"))
        )
    return best


if __name__ == "__main__":
    for line in forms_time(json.load(sys.stdin)):
        print(json.dumps(line), flush=True)
