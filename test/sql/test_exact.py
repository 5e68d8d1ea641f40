"""The exact tests that the kernels make, and what they leave to the functions."""

import os
from contextlib import contextmanager
from pathlib import Path

import psycopg2
import pytest

from helpers import (
    DEVICE,
    PARALLEL,
    assert_batched,
    assert_stock_rows,
    counts,
    forced,
    is_batched,
    replays,
    server,
    using,
)

SHAPES = [
    "POLYGON((0 0,9 0,9 6,7 2,6 6,5 2,4 2,3 6,2 6,1 2,0 6,0 0))",
    "POLYGON((0 0,3 0,3 0,6 0,9 3,9 3,6 2,3 1,0 0))",
    "POLYGON((0 0,10 0,10 10,0 10,0 0),(0 5,5 2,5 8,0 5),(6 6,9 6,7 9,6 6))",
    "MULTIPOLYGON(((0 0,9 0,9 9,0 9,0 0),(2 2,8 2,8 8,2 8,2 2)),((4 4,6 4,6 6,4 6,4 4)))",
    "POLYGON((0 0,8 0,8 8,2 8,2 2,6 2,6 6,0 6,0 0))",
    "POLYGON((0 0,8 8,8 0,0 8,0 0))",
    "MULTIPOLYGON(((0 0,6 0,6 6,0 6,0 0)),((3 3,9 3,9 9,3 9,3 3)))",
    "POLYGON((0 0,9 0,0 9,0 0),(6 6,9 6,9 9,6 9,6 6))",
    "POLYGON((0 0,9 0,9 9,0 9,0 0),(1 1,6 1,6 6,1 6,1 1),(4 4,8 4,8 8,4 8,4 4))",
    "POLYGON ZM((0 0 1 1,8 0 2 1,4 8 3 1,0 0 1 1))",
]
ODD_SHAPES = [
    "CURVEPOLYGON(CIRCULARSTRING(0 5,10 5,0 5))",
    "GEOMETRYCOLLECTION(POLYGON((0 0,4 0,4 4,0 4,0 0)))",
    "COMPOUNDCURVE((0 0,6 3,6 8))",
    "POLYGON EMPTY",
    "POLYGON((0 0,8 0,8 4,8 4.0000000000001,8 8,0 8,0 0))",
]
TESTS = [
    "ST_Intersects(a.geom, p.geom)",
    "ST_Intersects(p.geom, a.geom)",
    "ST_Contains(a.geom, p.geom)",
    "ST_Within(p.geom, a.geom)",
    "ST_Covers(a.geom, p.geom)",
    "ST_CoveredBy(p.geom, a.geom)",
    "ST_DWithin(p.geom, a.geom, 1)",
    "ST_DWithin(a.geom, p.geom, 0)",
]
PAIRS = "SELECT a.id, p.id FROM areas a JOIN points p ON "


def areas_make(db, shapes=SHAPES):
    db.rows(
        """CREATE TABLE areas AS
           SELECT row_number() OVER ()::int AS id,
                  ST_SetSRID(ST_Translate(wkt::geometry, n * 11, n * 3), 4326) AS geom
           FROM unnest(%s) wkt, generate_series(0, 2) n; ANALYZE areas""",
        shapes,
    )


def points_make(db, column_type="geometry(Point, 4326)", count=1500, index=True):
    """Half lie on a lattice, and so often on a vertex or an edge."""
    db.rows(f"""
        CREATE TABLE points (id int, geom {column_type});
        INSERT INTO points SELECT id, CASE id % 2
            WHEN 0 THEN ST_Point(random() * 34 - 1, random() * 18 - 1, 4326)
            ELSE ST_Point(floor(random() * 68) / 2, floor(random() * 36) / 2, 4326) END
        FROM generate_series(1, {count}) id;
        INSERT INTO points VALUES (0, NULL), (-1, 'SRID=4326;POINT EMPTY')""")
    db.rows(f"CREATE INDEX ON {'points' if index else 'areas'} USING gist (geom)")
    db.rows("VACUUM ANALYZE points")


def pairs_run(db, query):
    devices = [row for node in replays(db.plan_nodes(query)) for row in node["Devices"]]
    return {row["Device"] for row in devices if row["Pairs Run"] > 0}


@pytest.mark.parametrize("route", ["cpu", DEVICE])
@pytest.mark.parametrize("arrangement", ["keys", "rows", "points as probes"])
def test_kernels_decide_most_pairs(db, arrangement, route):
    areas_make(db)
    column_type = "geometry" if arrangement == "rows" else "geometry(Point, 4326)"
    points_make(db, column_type, index=arrangement != "points as probes")
    db.set({"gpugist.device": route})
    for test in TESTS:
        found = assert_batched(db, PAIRS + test, stock_share=0.001)
        assert found["Kernel Pairs"] > 4 * found["Exact Pairs"] > 0, test
        assert found["Polygons Indexed"] == 3 * len(SHAPES)
    assert pairs_run(db, PAIRS + TESTS[0]) == (set() if arrangement == "keys" else {route})


@pytest.mark.parametrize("route", ["cpu", DEVICE])
@pytest.mark.parametrize("column_type", ["geometry(Point, 4326)", "geometry"])
def test_distance_between_points(db, column_type, route):
    points_make(db, column_type)
    db.set({"gpugist.device": route})
    query = """SELECT a.id, p.id, r FROM points a, unnest('{0, 2.4999999999999996,
        2.5}'::float8[]) r,
               points p WHERE ST_DWithin(p.geom, a.geom, r) AND a.id % 20 = 1"""
    found = assert_batched(db, query)
    assert found["Kernel Pairs"] > 4 * found["Exact Pairs"] > 0


def test_the_window_around_a_point_is_that_of_st_expand(db):
    """Its edges fall on keys, and within a last bit of float4 or float8 from them."""
    points_make(db, count=600)
    db.rows("""
        CREATE TABLE askers AS
        SELECT row_number() OVER () AS id, geom::geometry, 0.5 + sign * 2::float8 ^ -bits AS r
        FROM points, unnest('{-1, 0, 1}'::int[]) sign, unnest('{19, 22, 25, 50}'::int[]) bits
        WHERE id % 30 = 1""")
    query = "SELECT a.id, p.id FROM askers a JOIN points p ON p.geom && ST_Expand(a.geom, r)"
    assert_batched(db, query)
    db.rows("BEGIN; SET LOCAL track_functions = 'all'")
    calls = "SELECT sum(calls) FROM pg_stat_xact_user_functions WHERE funcname = 'st_expand'"
    db.rows(query)
    assert db.value(calls) is None
    db.rows("""COMMIT; INSERT INTO askers VALUES
        (-1, 'POINT(3 3)', -1), (-2, 'POINT(3 3)', NULL), (-3, NULL, 1), (-4, 'POINT EMPTY', 1),
        (-5, 'POINT(3 3)', 'Infinity'), (-6, 'POINT(3 3)', 'NaN'), (-7, 'POINT(3 3)', 1e300),
        (-8, 'LINESTRING(1 1,4 5)', 1), (-9, 'POINT ZM(3 3 9 9)', 1),
        (-10, 'MULTIPOINT(3 3)', 1)""")
    assert_batched(db, query, stock_share=0.03)


@pytest.mark.parametrize("route", ["cpu", DEVICE])
def test_built_in_polygons_and_circles(db, route):
    areas_make(db, [SHAPES[i] for i in (0, 1, 4, 5)])
    points_make(db)
    db.rows("""
        CREATE TABLE plain AS SELECT id, geom::point + point(0, id % 5 * 5e-7) AS p
            FROM points WHERE id > 0;
        CREATE TABLE shapes AS SELECT id, geom::polygon AS poly FROM areas;
        INSERT INTO shapes SELECT -n, polygon(n * 40, circle(p, 0.002)) FROM plain,
            LATERAL (SELECT id AS n) s
        WHERE id <= 5;
        INSERT INTO plain SELECT -g, p + point(cos(g), sin(g)) * point(random() * 0.003, 0)
        FROM plain, generate_series(1, 200) g WHERE id <= 5;
        CREATE INDEX ON plain USING gist (p); CREATE INDEX ON shapes USING gist (poly); ANALYZE""")
    db.set({"gpugist.device": route})
    for test in (
        "p <@ poly",
        "p <@ circle(poly)",
        "poly && polygon(box(p, p)) AND poly_contain_pt(poly, p)",
    ):
        found = assert_batched(db, f"SELECT s.id, plain.id FROM shapes s JOIN plain ON {test}")
        assert found["Kernel Pairs"] > found["Exact Pairs"], test


def test_odd_shapes_go_to_postgis(db):
    areas_make(db, ODD_SHAPES)
    points_make(db)
    for test in (TESTS[0], TESTS[6]):
        found = assert_batched(db, PAIRS + test, stock_share=0.2)
        assert found["Kernel Pairs"] == found["Polygons Indexed"] == 0 < found["Exact Pairs"]


def error_of(db, mode, query):
    with using(db, {"gpugist.mode": mode}), pytest.raises(psycopg2.Error) as raised:
        db.rows(query)
    return raised.value.diag.message_primary


@pytest.mark.parametrize("select", ["count(*)", "p.id"])
@pytest.mark.parametrize(
    "column_type, change, test",
    [
        ("geometry", "INSERT INTO points VALUES (0, 'SRID=3857;POINT(5.5 5.9)')", TESTS[0]),
        ("geometry(Point)", "INSERT INTO points VALUES (0, 'SRID=3857;POINT(1 0.5)')", TESTS[2]),
        ("geometry(Point, 4326)", "UPDATE areas SET geom = ST_SetSRID(geom, 3857)", TESTS[0]),
        ("geometry(Point, 4326)", "SELECT", "ST_DWithin(p.geom, a.geom, -0.1)"),
    ],
)
def test_errors_are_those_of_postgis(db, column_type, change, test, select):
    areas_make(db, SHAPES[:1])
    points_make(db, column_type)
    db.rows(change)
    query = f"SELECT {select} FROM areas a JOIN points p ON {test}"
    assert error_of(db, "force", query) == error_of(db, "off", query)


def test_a_key_does_not_tell_a_line_from_a_point(db):
    areas_make(db, SHAPES[2:4])
    points_make(db, "geometry(Geometry, 4326)")
    db.rows("""INSERT INTO points VALUES (-2, 'SRID=4326;LINESTRING(1 1,1 9)'),
               (-3, 'SRID=4326;MULTIPOINT(1 1,3 5)'), (-4, ST_Buffer('SRID=4326;POINT(5 5)',
                   0.5))""")
    for test in TESTS:
        assert_batched(db, PAIRS + test)


@contextmanager
def postgis_posing_as(version, folder):
    """A session whose PostGIS is a copy of the library that gives another version of itself."""
    with server({"gpugist.allowed_devices": "none"}, 10, 10) as cluster:
        admin = cluster.connect()
        admin.rows("CREATE EXTENSION postgis")
        own = admin.value("SELECT postgis_lib_version()").encode() + b"\0"
        name = admin.value("SELECT probin FROM pg_proc WHERE proname = 'postgis_lib_version'")
        libdir = admin.value("SELECT setting FROM pg_config WHERE name = 'PKGLIBDIR'")
        code = Path(name.replace("$libdir", libdir) + ".so").read_bytes()
        copy = Path(folder, f"postgis-{version}.so")
        copy.write_bytes(code.replace(own, version.encode().ljust(len(own), b"\0")))
        admin.rows("UPDATE pg_proc SET probin = %s WHERE probin = %s", str(copy), name)
        # A copy does not find what conda's library looks for beside itself.
        others = os.environ.get("LD_LIBRARY_PATH")
        cluster.environment["LD_LIBRARY_PATH"] = f"{others}:{libdir}" if others else libdir
        cluster.stop()
        cluster.start()
        session = forced(cluster, settings={"enable_seqscan": "off"})
        assert session.value("SELECT postgis_lib_version()") == version
        areas_make(session)
        points_make(session)
        yield session


def test_an_unknown_library_of_postgis_makes_every_test(folder):
    with postgis_posing_as("3.9.0", folder) as db:
        found = assert_batched(db, PAIRS + TESTS[0])
    assert found["Kernel Pairs"] == 0 < found["Exact Pairs"]


def test_the_keys_of_a_later_major_library_of_postgis_are_not_read(folder):
    with postgis_posing_as("4.0.0", folder) as db:
        reasons = db.rows("SELECT DISTINCT reason FROM gpugist.indexes WHERE NOT accelerated")
        assert reasons == [("version 4.0.0 of postgis is not supported",)]
        assert not is_batched(db, PAIRS + TESTS[0])


def test_the_version_of_postgis_in_the_catalog_does_not_count(db):
    areas_make(db)
    points_make(db)
    db.rows("""BEGIN; UPDATE pg_extension SET extversion = '2.5.5' WHERE extname = 'postgis';
               CREATE FUNCTION any_change() RETURNS int RETURN 1""")
    found = assert_batched(db, PAIRS + TESTS[0])
    db.rows("ROLLBACK")
    assert found["Kernel Pairs"] > 0


@pytest.mark.parametrize(
    "query",
    [
        PAIRS + "ST_Intersects(a.geom, p.geom) AND (p.id + a.id) % 3 = 0",
        PAIRS + "a.geom && p.geom AND ST_Contains(a.geom, p.geom)",
        PAIRS + "ST_Intersects(ST_Buffer(a.geom, 0.1), p.geom)",
        "SELECT a.id, p.id FROM areas a LEFT JOIN points p ON ST_Contains(a.geom, p.geom) "
        "AND p.id < 9",
        "SELECT id FROM areas a WHERE EXISTS (SELECT FROM points p WHERE ST_Within(p.geom, "
        "a.geom))",
        """SELECT a.id, n.d FROM areas a, LATERAL (SELECT p.geom <-> ST_Centroid(a.geom) AS d
           FROM points p WHERE ST_Intersects(a.geom, p.geom) ORDER BY 1 LIMIT 3) n""",
        f"SELECT id FROM points WHERE ST_Intersects('SRID=4326;{SHAPES[2]}'::geometry, geom)",
    ],
)
def test_in_other_shapes_of_query(db, query):
    areas_make(db, SHAPES[:4])
    points_make(db)
    found = assert_batched(db, query)
    assert found["Kernel Pairs"] > found["Exact Pairs"]


def large_areas_make(db, count, vertices):
    db.rows(f"""
        CREATE TABLE areas AS
        SELECT id, ST_MakePolygon(ST_AddPoint(line, ST_StartPoint(line))) AS geom
        FROM (SELECT id, ST_GeomFromText('LINESTRING(' || string_agg(
                  concat(id * 30.0 / {count} + r * cos(t), ' ', 8 + r * sin(t)), ',' ORDER BY t
              ) || ')', 4326) AS line
              FROM generate_series(1, {count}) id,
                   LATERAL (SELECT n * 2 * pi() / {vertices} AS t,
                                   4 + sin(n / 50.0) + random() / 100 AS r
                            FROM generate_series(1, {vertices}) n WHERE id > 0) s GROUP BY id) s;
        ANALYZE areas""")


def assert_same_as_function(db, test, join="areas a JOIN points p"):
    """The stock scan would unpack a large polygon for every key."""
    digest = f"SELECT a.id, count(*), sum(p.id) FROM {join} ON {{}} GROUP BY 1"
    with using(db, {"gpugist.mode": "off"}):
        expected = db.rows(f"""
            SELECT a.id, s.* FROM areas a, LATERAL (SELECT count(*), sum(id) FROM points p
            WHERE {test} IS TRUE) s WHERE count > 0""")
    found = counts(db, "CREATE TEMP TABLE answer AS " + digest.format(test))
    assert sorted(db.rows("TABLE answer")) == sorted(expected) != []
    db.rows("DROP TABLE answer")
    return found


@pytest.mark.parametrize("route", ["cpu", DEVICE])
def test_a_large_polygon_is_indexed_once_for_all_batches(db, route):
    large_areas_make(db, 2, 100000)
    points_make(db, index=False)
    db.set({"gpugist.batch_size": 100, "gpugist.device": route})
    found = assert_same_as_function(db, TESTS[0])
    assert found["Batches"] > 10 and found["Polygons Indexed"] == 2 and found["Exact Pairs"] == 0


@pytest.mark.parametrize("index", [True, False])
def test_edge_indexes_stay_within_their_memory(db, index):
    large_areas_make(db, 40, 2000)
    points_make(db, index=index)
    db.set({"work_mem": "256kB", "hash_mem_multiplier": 1, "gpugist.batch_size": 500})
    found = assert_same_as_function(db, TESTS[0])
    assert found["Polygons Indexed"] == 40
    db.rows(f"BEGIN; DECLARE pairs CURSOR FOR {PAIRS + TESTS[0]}; MOVE 4000 IN pairs")
    held = db.value("""SELECT sum(total_bytes) FROM pg_backend_memory_contexts
                       WHERE name = 'gpugist prepared geometries'""")
    db.rows("ROLLBACK")
    assert 0 < held < 512 * 1024


@pytest.mark.parametrize("column_type", ["geometry(Point, 4326)", "geometry"])
def test_a_polygon_with_more_points_than_fit_goes_in_pieces(db, column_type):
    areas_make(db, ["POLYGON((0 0,30 0,25 17,0 9,0 0))", SHAPES[1]])
    points_make(db, column_type, 9000)
    db.rows("DELETE FROM points WHERE id % 50 = 0")
    db.set({"work_mem": "64kB"})
    assert_batched(db, PAIRS + TESTS[2])
    assert_batched(db, f"SELECT a.id, count(*) FROM areas a JOIN points p ON {TESTS[2]} GROUP BY 1")
    assert len(db.rows(f"{PAIRS}{TESTS[2]} LIMIT 3000")) == 3000


@pytest.mark.usefixtures("default_prices")
def test_auto_batches_one_large_polygon_on_a_cold_cache(db):
    large_areas_make(db, 1, 2000)
    points_make(db, count=12000)
    db.set({"gpugist.mode": "auto"})
    found = assert_same_as_function(db, TESTS[0])
    assert found["Probes"] == 1 and found["Stock Probes"] == 0


def test_parallel_workers_report_their_pairs(db):
    areas_make(db)
    points_make(db, index=False, count=20000)
    alone = counts(db, PAIRS + TESTS[0])
    db.set(PARALLEL)
    assert_stock_rows(db, PAIRS + TESTS[0])
    assert counts(db, PAIRS + TESTS[0])["Kernel Pairs"] == alone["Kernel Pairs"] > 0
