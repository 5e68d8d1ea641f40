"""Nearest neighbours where a side has lines or polygons.  Distances must keep PostGIS's bits."""

import psycopg2
import pytest

from geometries import CORNERS, LARGE, PAIRS, shapes_make
from helpers import assert_batched, assert_rows, counts, stock_rows, using

# Ties may come in any order, so only distances are compared.
NEAREST = """SELECT a.id, float8send(b.d)::text FROM {outer} a, LATERAL (
    SELECT {selected} AS d FROM {inner} b {where} ORDER BY b.geom <-> a.geom LIMIT {k}) b"""

RIVERS = """
    CREATE TABLE rivers AS SELECT k AS id, ST_MakeLine(ST_Point(
      i / 40.0 + random() / 50, k + 3 * sin(i / 60.0 + k) + random() / 50) ORDER BY i) AS geom
    FROM generate_series(1, 12) k, generate_series(1, 500) i GROUP BY k;
    CREATE TABLE towns AS SELECT i AS id, ST_Point(random() * 14, random() * 14) AS geom
    FROM generate_series(1, 1500) i;
    INSERT INTO towns SELECT -id, ST_PointN(geom, 77) FROM rivers
      UNION ALL SELECT -id - 99, ST_LineInterpolatePoint(geom, 0.3) FROM rivers;
    CREATE INDEX ON rivers USING gist (geom); CREATE INDEX ON towns USING gist (geom); ANALYZE"""


@pytest.fixture(autouse=True)
def by_index(db):
    db.set({"enable_seqscan": "off", "statement_timeout": 0})


def nearest(outer, inner, k=1, selected="b.geom <-> a.geom", where=""):
    return NEAREST.format(outer=outer, inner=inner, k=k, selected=selected, where=where)


@pytest.mark.parametrize("kind", CORNERS)
def test_generated_shapes_agree_with_postgis(db, kind, device):
    shapes_make(db, kind, PAIRS // 2)
    db.rows("""CREATE TABLE moved AS SELECT id, ST_Translate(geom, id % 3 * 0.5, 0) AS geom
               FROM made""")
    db.set({"gpugist.device": device})
    for query in (nearest("moved", "shapes"), nearest("moved", "shapes", 20)):
        assert assert_batched(db, query)["Distances Bounded"] > 0


@pytest.mark.parametrize(
    "selected",
    [
        *("b.geom <-> a.geom", "a.geom <-> b.geom"),
        *("ST_Distance(a.geom, b.geom)", "sqrt(1 + ST_Distance(b.geom, a.geom))"),
    ],
)
def test_only_the_nearest_edges_of_the_nearest_line_are_measured(db, selected):
    db.rows(RIVERS)
    query = nearest("towns", "rivers", selected=selected)
    found = assert_batched(db, query)
    assert 0.9 * found["Probes"] < found["Distances Shortened"] < 1.1 * found["Probes"]
    db.rows("SET track_functions = 'all'; BEGIN")
    db.rows(query)
    calls = db.value("""SELECT coalesce(sum(calls), 0) FROM pg_stat_xact_user_functions
                        WHERE funcname IN ('st_distance', 'geometry_distance_centroid')""")
    db.rows("COMMIT")
    assert calls < 0.4 * found["Probes"]


@pytest.mark.parametrize(
    "query",
    [
        nearest("brooks", "towns", 9),
        nearest("brooks", "rivers", 3, "ST_Distance(a.geom, b.geom)"),
        nearest("towns", "rivers", 2, where="WHERE b.id % 5 = a.id % 5"),
        nearest("towns", "large", 2),
    ],
    ids=["points from lines", "lines from lines", "filtered", "polygons"],
)
def test_long_shapes_are_bounded_on_every_route(db, query, device):
    db.rows(RIVERS + ";" + LARGE.format(count=4, vertices=900))
    db.rows("UPDATE large SET geom = ST_Scale(geom, 4 * id, 9); DELETE FROM towns WHERE id > 400")
    db.rows("""CREATE TABLE brooks AS SELECT 10 * id + i AS id, ST_LineSubstring(
                 ST_Translate(geom, 0, 0.5), i / 10.0, i / 10.0 + 0.1) AS geom
               FROM rivers, generate_series(0, 8) i""")
    db.set({"gpugist.device": device})
    assert assert_batched(db, query)["Distances Bounded"] > 0


def test_shapes_that_kernels_do_not_take_keep_their_place(db):
    db.rows(RIVERS)
    db.rows("""INSERT INTO rivers VALUES (20, 'CIRCULARSTRING(0 0,5 5,10 0)'), (21, NULL),
               (22, 'LINESTRING EMPTY'), (23, 'POLYGON((3 3,9 9,9 3,3 9,3 3))'),
               (24, 'GEOMETRYCOLLECTION(POINT(1 12),LINESTRING(2 12,3 13))');
               DELETE FROM towns WHERE id > 300""")
    query = nearest("towns", "rivers", 3)
    expected = stock_rows(db, query)
    for memory in ("64kB", "4MB"):
        with using(db, {"work_mem": memory}):
            assert_rows(db, query, expected)
            assert counts(db, query)["Distances Bounded"] > 0


def test_unequal_srids_raise_the_error_of_postgis(db):
    db.rows(RIVERS + "; UPDATE towns SET geom = ST_SetSRID(geom, 4326) WHERE id = 1400")
    with pytest.raises(psycopg2.Error, match="mixed SRID"):
        db.rows(nearest("towns", "rivers"))


def test_candidates_beyond_a_nearer_row_are_not_measured(db):
    db.rows("""
        CREATE TABLE streams AS SELECT ST_Segmentize(ST_MakeLine(b[0]::geometry, b[1]::geometry),
          0.1) AS g FROM boxes WHERE id <= 300;
        CREATE INDEX ON streams USING gist (g); ANALYZE streams""")
    query = """SELECT w.id, n.d FROM windows w, LATERAL (SELECT s.g <-> w.b[0]::geometry AS d
               FROM streams s ORDER BY 1 LIMIT 1) n"""
    found = assert_batched(db, query)
    assert found["Probes"] / 2 < found["Distances Bounded"] < 1.3 * found["Probes"]
