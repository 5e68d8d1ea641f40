"""Runs the specs of test/isolation, which pause a search to force a race.

A step whose name ends in _waits must wait, one that ends in _conflicts must fail to serialize, and
no other may do either.  test/mutations.py shows that each spec fails without its rule.
"""

import os
import re
import subprocess
from pathlib import Path
from typing import NamedTuple

import psycopg2.errors
import pytest

from helpers import DEVICE, FULL, PROJECT, SEED, server

SPECS = PROJECT / "test/isolation"


class Shape(NamedTuple):
    key_type: str
    key: str
    query: str


def of_points(query):
    return Shape("point", "point(x, y)", query)


def of_geometry(query):
    return Shape("geometry(Point, 4326)", "ST_SetSRID(ST_MakePoint(x, y), 4326)", query)


IN_TILES = "FROM tiles t JOIN lots l ON l.k <@ t.b"
SHAPES = {
    "rows": of_points(f"SELECT t.id, l.id {IN_TILES}"),
    "keys": of_points(f"SELECT t.id, l.k {IN_TILES}"),
    "total": of_points(f"SELECT count(*) {IN_TILES}"),
    "counts": of_points(f"SELECT t.id, count(*) {IN_TILES} GROUP BY t.id"),
    "nearest": of_points(
        "SELECT t.id, l.k FROM tiles t, "
        "LATERAL (SELECT k FROM lots ORDER BY k <-> center(t.b) LIMIT 5) l"
    ),
    "geometry": of_geometry(
        "SELECT t.id, count(*) FROM tiles t JOIN lots l ON ST_Intersects(t.g, l.k) GROUP BY t.id"
    ),
    "region": of_geometry(
        "SELECT id FROM lots WHERE ST_Intersects(ST_Buffer(ST_Point(40, 40, 4326), 50), k)"
    ),
    # The join node runs this one.  The tiles come as copies, so it pauses only at the lots.
    "whole": of_points(
        "SELECT t.id, count(*), sum(l.id) FROM (SELECT * FROM tiles OFFSET 0) t "
        "JOIN lots l ON l.k <@ t.b GROUP BY t.id"
    ),
    "wide": Shape(
        "cube",
        "cube(ARRAY[x, y] || array_fill(0::float8, ARRAY[38]))",
        "SELECT t.id, l.id FROM tiles t JOIN lots l ON l.k && t.c",
    ),
}

# The first shape of each runs on a device too, and on an unlogged table.  In full, all do.
RACES = {
    "changed_page": ["rows"],
    "splits": ["rows", "total", "geometry", "nearest"],
    "inner_splits": ["wide"],
    "deleted_pages": ["rows", "nearest"],
    "eviction": ["rows", "geometry", "nearest"],
    "pieces": ["region"],
    "pins": ["keys"],
    "heap_rows": ["rows", "keys", "total", "geometry"],
    "visibility_map": ["geometry", "keys", "total", "counts", "nearest"],
    "dead_marks": ["rows"],
    "rebuilds": ["rows"],
    "serializable": ["keys", "rows", "total", "counts", "geometry"],
}


def cases():
    for spec, shapes in RACES.items():
        for shape in shapes:
            yield spec, shape, "cpu", "logged"
            if spec == "pieces":  # which only the CPU makes
                continue
            if FULL or shape == shapes[0]:
                yield spec, shape, DEVICE, "unlogged"
            if FULL:
                yield spec, shape, "cpu", "unlogged"
                yield spec, shape, DEVICE, "logged"
    for path in sorted(SPECS.glob("column_*.spec")):
        yield path.stem, "whole", "cpu", "logged"
        if FULL or path.stem == "column_map":
            yield path.stem, "whole", DEVICE, "logged"


@pytest.fixture(scope="module")
def track():
    """A cluster of its own, so that no other snapshot holds VACUUM back.  Its table `boxes` is
    larger than its cache."""
    settings = {"gpugist.cache_size": "1MB", "enable_seqscan": "off", "enable_bitmapscan": "off"}
    with server({**settings, "wal_level": "logical"}, boxes=30000) as cluster:
        session = cluster.connect()
        session.rows("CREATE EXTENSION cube; CREATE EXTENSION postgis")
        session.rows((SPECS / "setup.sql").read_text())
        session.close()
        yield cluster


def spec_run(cluster, spec):
    pgxs = subprocess.check_output([os.environ["PG_CONFIG"], "--pgxs"], text=True)
    done = subprocess.run(
        [
            Path(pgxs).parents[1] / "test/isolation/isolationtester",
            f"host={cluster.home} dbname=postgres user=postgres",
        ],
        input=f"setup {{ SELECT setseed({SEED % 1000 / 1000}); }}\n{spec}",
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stdout
    return done.stdout


@pytest.mark.parametrize(("spec", "shape", "device", "persistence"), list(cases()))
def test_race(track, spec, shape, device, persistence):
    key_type, key, query = SHAPES[shape]
    session = track.connect()
    session.rows(
        f"""DROP TABLE IF EXISTS lots;
            CREATE TABLE lots (id int, x float8, y float8,
                               k {key_type} GENERATED ALWAYS AS ({key}) STORED);
            ALTER TABLE lots SET {persistence};
            CREATE INDEX lots_k ON lots USING gist (k);
            ALTER DATABASE postgres SET gpugist.mode = force;
            ALTER DATABASE postgres SET gpugist.enable_join = {shape == "whole"};
            ALTER DATABASE postgres SET enable_seqscan = {shape == "whole"};
            ALTER DATABASE postgres SET gpugist.device = %s;
            ALTER DATABASE postgres SET race.query = %s""",
        device,
        query,
    )
    session.close()

    output = spec_run(track, (SPECS / f"{spec}.spec").read_text())
    steps = re.findall(r"^step (\w+): (.*?)(?=^step |\Z)", output, re.MULTILINE | re.DOTALL)
    assert steps, output
    for name, said in steps:
        assert ("ERROR:" in said) == name.endswith("_conflicts"), output
        assert ("could not serialize" in said) == name.endswith("_conflicts"), output
        if not said.startswith("<... completed>"):
            assert ("<waiting ...>" in said) == name.endswith("_waits"), output


def test_only_a_superuser_can_pause(track):
    session = track.connect()
    session.rows("CREATE ROLE guest; SET ROLE guest")
    with pytest.raises(psycopg2.errors.InsufficientPrivilege):
        session.set({"gpugist.inject_pause": "page"})
