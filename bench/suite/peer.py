"""Runs one form of one peer, in the peers' own Python: a job on stdin, its figures on stdout.

Loading and making geometries are not timed.  SedonaDB and DuckDB build an index inside each join;
for the others that is timed apart, as it is for PostgreSQL.
"""

from __future__ import annotations

import importlib.metadata
import importlib.resources
import json
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from suite.measure import Figures, measure, stopwatch

Job = dict[str, Any]
Ready = tuple[Callable[[], Any], float]  # the query, and the seconds that its index took


def plain(job: Job, table: str) -> Any:
    import pyarrow.csv

    types = {name: "float64" for name in ("x", "y", "x2", "y2")} | {"id": "int32"}
    options = pyarrow.csv.ReadOptions(block_size=1 << 26)
    converting = pyarrow.csv.ConvertOptions(column_types=types)
    return pyarrow.csv.read_csv(f"{job['folder']}/{table}.csv", options, None, converting)


def sedona(job: Job) -> Ready:
    import sedonadb

    db = sedonadb.connect()
    db.sql(f"SET datafusion.execution.target_partitions = {job['cores']}").execute()
    for table in "ab":
        db.create_data_frame(plain(job, table)).to_view("plain", overwrite=True)
        db.sql(f"SELECT id, {job[table]} FROM plain").to_memtable().to_view(table)
    return lambda: [row.values() for row in db.sql(job["query"]).to_arrow_table().to_pylist()], 0


def duck(job: Job) -> Ready:
    import duckdb

    db = duckdb.connect(config={"threads": job["cores"]})
    copies = importlib.resources.files("duckdb_extension_spatial") / "extensions"
    db.load_extension(str(copies / f"v{duckdb.__version__}" / "spatial.duckdb_extension"))
    for table in "ab":
        db.register("plain", plain(job, table))
        db.execute(f"CREATE TABLE {table} AS SELECT id, {job[table]} FROM plain")
    return lambda: db.execute(job["query"]).fetchall(), 0


class Arrays:
    """For the peers that take arrays and return pairs of places in them."""

    def __init__(self, job: Job) -> None:
        self.cores = job["cores"]
        self.method, _, self.argument = job["query"].partition(" ")
        self.a, self.b = (
            {name: table[name].to_numpy() for name in table.column_names}
            for table in (plain(job, "a"), plain(job, "b"))
        )

    def digest(self, a_places: Any, b_places: Any) -> Any:
        total = self.a["id"][a_places].sum(dtype="int64") + self.b["id"][b_places].sum(
            dtype="int64"
        )
        return [(len(a_places), total)]

    def shared(self, search: Callable[[Any], Any], probes: Any) -> Any:
        """Shares the probes out among threads, as a search releases the interpreter's lock."""
        import numpy

        def part(first: int) -> Any:
            asked, found = search(probes[first :: self.cores])
            return asked * self.cores + first, found

        with ThreadPoolExecutor(self.cores) as pool:
            return numpy.hstack(list(pool.map(part, range(self.cores))))


def strtree(job: Job) -> Ready:
    import numpy
    import shapely

    def shapes(table: dict[str, Any]) -> Any:
        if "wkt" in table:
            return shapely.from_wkt(table["wkt"])
        if "x2" in table:
            return shapely.box(table["x"], table["y"], table["x2"], table["y2"])
        return shapely.points(table["x"], table["y"])

    arrays = Arrays(job)
    a, b = shapes(arrays.a), shapes(arrays.b)
    polygons = "wkt" in arrays.b
    # Polygons are prepared once if they are the probes.
    seconds, tree = stopwatch(lambda: shapely.STRtree(a if polygons else b))

    def search(probes: Any) -> Any:
        if arrays.method == "nearest":
            return tree.query_nearest(probes, all_matches=False)
        if arrays.method == "within":
            return tree.query(probes, "dwithin", float(arrays.argument))
        return tree.query(probes, "intersects" if polygons else None)

    def query() -> Any:
        asked, found = arrays.shared(search, b if polygons else a)
        if arrays.method == "counts":
            return zip(*numpy.unique(arrays.b["id"][asked], return_counts=True), strict=True)
        return arrays.digest(found, asked) if polygons else arrays.digest(asked, found)

    return query, seconds


def strtree_pairs(job: Job) -> Ready:
    """For any two kinds of shape.  job["probes"] names the side that is prepared, and asks."""
    import numpy
    import shapely

    arrays = Arrays(job)
    a, b = (shapely.from_wkt(table["wkt"]) for table in (arrays.a, arrays.b))
    probes, entries = (a, b) if job["probes"] == "a" else (b, a)
    seconds, tree = stopwatch(lambda: shapely.STRtree(entries))
    shapely.prepare(probes)
    distance = [float(arrays.argument)] if arrays.argument else []

    def query() -> Any:
        if job["answer"] == "ordered":
            asked, found = tree.query(probes)
            asked, found = (each[asked < found] for each in (asked, found))
            passed = getattr(shapely, arrays.method)(probes[asked], entries[found])
            return arrays.digest(asked[passed], found[passed])
        pairs = tree.query(probes, arrays.method, *distance)
        in_a, in_b = pairs if job["probes"] == "a" else pairs[::-1]
        totals = numpy.bincount(in_a, arrays.b["id"][in_b] if job["answer"] == "sums" else None)
        return zip(arrays.a["id"][totals.nonzero()], totals[totals.nonzero()], strict=True)

    return query, seconds


def kdtree(job: Job) -> Ready:
    import numpy
    from scipy.spatial import cKDTree

    arrays = Arrays(job)
    a, b = (numpy.column_stack([table["x"], table["y"]]) for table in (arrays.a, arrays.b))
    seconds, tree = stopwatch(lambda: cKDTree(b))

    def search(probes: Any) -> Any:
        if arrays.method == "nearest":
            k = int(arrays.argument)
            return numpy.arange(len(probes)).repeat(k), tree.query(probes, k)[1].ravel()
        asking = cKDTree(probes, balanced_tree=False)
        pairs = asking.sparse_distance_matrix(tree, float(arrays.argument), output_type="ndarray")
        return pairs["i"], pairs["j"]

    return lambda: arrays.digest(*arrays.shared(search, a)), seconds


PEERS = {
    "SedonaDB": (sedona, "sedonadb"),
    "DuckDB": (duck, "duckdb"),
    "Shapely": (strtree, "shapely"),
    "Shapely pairs": (strtree_pairs, "shapely"),
    "cKDTree": (kdtree, "scipy"),
}


def figures_of(job: Job) -> Figures:
    prepare, package = PEERS[job["peer"]]
    try:
        query, build_seconds = prepare(job)
    except ImportError as error:
        return {"status": "missing", "cause": str(error)}
    figures, _ = measure(query, job["expected"], job["rounds"])
    return {**figures, "build": build_seconds, "version": importlib.metadata.version(package)}


def peer_run(python: str, job: Job, limit: float) -> Figures:
    """Runs this module in that Python, for up to `limit` seconds."""
    try:
        done = subprocess.run(
            [python, "-W", "ignore", "-m", "suite.peer"],
            input=json.dumps(job),
            cwd=Path(__file__).resolve().parents[1],
            capture_output=True,
            text=True,
            timeout=limit,
        )
    except subprocess.TimeoutExpired:
        return {"status": f"stopped after {limit:.0f} s"}
    if done.returncode != 0:
        print(done.stderr, file=sys.stderr)
        return {"status": "failed", "cause": done.stderr}
    figures: Figures = json.loads(done.stdout)
    return figures


if __name__ == "__main__":
    json.dump(figures_of(json.load(sys.stdin)), sys.stdout)
