"""Predicates and distances between any two shapes, against PostGIS.

GPUGIST_BORDERS and GPUGIST_RIVERS name gzipped CSVs of real polygons and lines, with WKT in their
last column.  Each seed takes those around one place, as many as GPUGIST_PAIRS asks for.
"""

import csv
import gzip
import os

import psycopg2
import pytest

from geometries import (
    CORNERS,
    EXTRA_PAIRS,
    JOIN,
    LARGE,
    PAIRS,
    STRETCHED,
    assert_agrees,
    shapes_make,
)
from helpers import FULL, ONE_OF_EACH_BACK_END, SEED, assert_batched, replays, using
from sanitized import sanitized_server

CALL = "ST_{}(a.geom, b.geom)".format
EQUALS = CALL("Equals")
# The index passes a pair on to these only if one box covers the other.
NESTED = [*map(CALL, ["Contains", "ContainsProperly", "Within", "Covers", "CoveredBy"]), EQUALS]
PLAIN = [
    *map(CALL, ["Intersects", "Touches", "Crosses", "Overlaps"]),
    *NESTED,
    "ST_DWithin(a.geom, b.geom, 0.1)",
]
VARIANTS = [
    "ST_ContainsProperly(b.geom, a.geom)",
    "ST_DWithin(b.geom, a.geom, 0.037)",
    "ST_Intersects(a.geom, b.geom) AND NOT ST_Touches(b.geom, a.geom)",
    "a.geom && b.geom AND NOT ST_Covers(b.geom, a.geom) AND NOT ST_Crosses(a.geom, b.geom)",
    "ST_Intersects(a.geom, b.geom) AND NOT ST_Contains(b.geom, a.geom)",
]
every_test = pytest.mark.parametrize("tests", [PLAIN, VARIANTS], ids=["plain", "variants"])

# Zones share their borders, and pieces of lines their ends.
REAL = """
    CREATE TABLE shapes AS SELECT row_number() OVER ()::int AS id, geom FROM (
      SELECT piece AS geom FROM given, unnest('{8, 40, 300}'::int[]) most,
        ST_Subdivide(geom, most) piece
      UNION ALL SELECT ST_Boundary(piece) FROM given, ST_Subdivide(geom, 40) piece
      UNION ALL SELECT geom FROM given WHERE ST_NPoints(geom) < 3000) s WHERE ST_IsValid(geom, 0);
    CREATE INDEX ON shapes USING gist (geom); ANALYZE shapes"""


@pytest.fixture(autouse=True)
def by_index(db):
    db.set({"enable_seqscan": "off"})


@every_test
@pytest.mark.parametrize(
    ("kind", "least_share"),
    [("lattice", 0.4), ("last bits", 0.3), ("slivers", 0.3), ("anywhere", 0.85)],
)
def test_generated_shapes_agree_with_postgis(db, kind, least_share, tests):
    shapes_make(db, kind)
    assert_agrees(db, kind, tests, least_share)


@pytest.mark.parametrize(
    ("kind", "size", "tests"),
    [("lattice", 0.22, NESTED), ("anywhere", 0.54, NESTED), ("slivers", 0.35, [EQUALS])],
    ids=["lattice", "anywhere", "slivers"],
)
def test_generated_shapes_with_equal_boxes_agree_with_postgis(db, kind, size, tests):
    """The sizes give these tests about as many pairs in all as ST_Intersects has."""
    shapes_make(db, kind, size * EXTRA_PAIRS)
    db.rows(STRETCHED)
    assert_agrees(db, f"stretched {kind}", tests, 0.6)
    assert (
        db.value("SELECT count(*) FROM truth WHERE a <> b") > size * EXTRA_PAIRS / 20
    )  # equal ones


@every_test
def test_shapes_that_share_borders_and_ends_agree_with_postgis(db, tests):
    db.rows("CREATE TABLE given (geom geometry)")
    csv.field_size_limit(1 << 30)
    for name in ("GPUGIST_BORDERS", "GPUGIST_RIVERS"):
        if name in os.environ:
            with gzip.open(os.environ[name], "rt") as file:
                texts = [row[-1] for row in csv.reader(file)][1:]
            db.rows("INSERT INTO given SELECT unnest(%s::text[])::geometry", texts)
    db.rows(f"""
        CREATE TABLE spot AS SELECT ST_PointOnSurface(ST_Envelope(geom)) AS geom FROM given
          ORDER BY random() LIMIT 1;
        DELETE FROM given WHERE ST_NPoints(geom) > {PAIRS} / 10;
        DELETE FROM given WHERE ctid IN (SELECT place FROM (
          SELECT ctid AS place, sum(ST_NPoints(geom)) OVER (ORDER BY geom <#> (TABLE spot), ctid)
          FROM given) s WHERE sum > {PAIRS} / 5);
        DELETE FROM given WHERE NOT ST_IsValid(geom, 0);
        INSERT INTO given SELECT ST_Buffer(ST_MakeLine(ST_Point(random() * 8, random() * 8)), 0.2)
          FROM generate_series(1, 12);
        INSERT INTO given SELECT ST_MakeLine(ST_Point(i / 30.0, 4 + 3 * sin(i / 9.0)) ORDER BY i)
          FROM generate_series(1, 240) i""")
    db.rows(REAL)
    assert_agrees(db, "borders", tests, 0.4)


@pytest.mark.parametrize("device", ONE_OF_EACH_BACK_END)
def test_a_named_device_makes_the_tests(db, device):
    shapes_make(db, "anywhere")
    with using(db, {"gpugist.device": device}):
        plan = db.value(
            "EXPLAIN (ANALYZE, FORMAT JSON) " + JOIN.format(outer="shapes", test=CALL("Touches"))
        )
    replay = plan[0]["Plan"]["Plans"][1]
    assert {route["Device"]: route["Pairs Run"] > 1000 for route in replay["Devices"]} == {
        device: True
    }


# ST_DWithin raises no error for an invalid polygon, and needs the same check as the predicates.
INVALID = """SELECT count(*) FROM (VALUES ('LINESTRING(-9 -7,-8 -9)'::geometry)) a(geom),
             generate_series(1, 2) n, LATERAL (SELECT FROM invalid b
             WHERE ST_DWithin(b.geom, a.geom, 1e9 + n) OFFSET 0) b"""


@pytest.mark.parametrize("kind", CORNERS)
def test_invalid_polygons_are_left_to_postgis(db, kind):
    shapes_make(db, kind, 20 * PAIRS)
    db.rows("""
        CREATE TABLE invalid AS SELECT geom FROM made
          WHERE NOT ST_IsValid(geom, 0) AND ST_Dimension(geom) = 2;
        INSERT INTO invalid VALUES
          ('POLYGON((0 0,9 0,9 9,0 9,0 0),(1 1,8 1,8 8,1 8,1 1),(2 2,3 2,3 3,2 2))'),
          ('POLYGON((0 0,1 0,1 1,0 0),(5 5,6 5,6 6,5 5))'),
          ('MULTIPOLYGON(((0 0,9 0,9 9,0 9,0 0)),((2 2,3 2,3 3,2 2)))'),
          ('MULTIPOLYGON(((0 0,9 0,9 9,0 9,0 0)),((20 20,30 20,30 30,20 20),(2 2,3 2,3 3,2 2)))'),
          ('MULTIPOLYGON(((0 0,9 0,9 9,0 9,0 0),(1 1,8 1,8 8,1 8,1 1),(4 3,5 3,5 4,4 3)),
                         ((2 2,7 2,7 7,2 7,2 2)))'),
          ('POLYGON((0 10,6 -8,-10 3,10 3,-6 -8,0 10))'),
          ('POLYGON((0 0,4 0,4 4,6 6,4 4,0 4,0 0))');
        CREATE INDEX ON invalid USING gist (geom)""")
    found = assert_batched(db, INVALID)
    assert found["Kernel Pairs"] == 0 < 100 < found["Exact Pairs"]


@pytest.mark.parametrize("test", ["ST_Intersects(a.geom, b.geom)", "ST_Intersects(b.geom, a.geom)"])
def test_an_invalid_shape_among_valid_ones_raises_no_new_error(db, test):
    """PostGIS's own plan meets the bow tie with the zone prepared, and only that code takes it."""
    db.rows("""
        CREATE TABLE zones AS SELECT ST_Buffer(ST_Point(0, 0), 10) AS geom;
        CREATE TABLE lots AS SELECT i AS id, CASE i
            WHEN 20 THEN 'POLYGON((1 1,4 4,4 1,1 4,1 1))'
            ELSE ST_Buffer(ST_Point(i / 9.0, 0), 1, 2) END
          AS geom FROM generate_series(1, 40) i;
        CREATE INDEX ON lots USING gist (geom)""")
    query = f"SELECT id FROM zones a, LATERAL (SELECT id FROM lots b WHERE {test} OFFSET 0) b"
    found = assert_batched(db, query)
    assert (found["Kernel Pairs"], found["Exact Pairs"], found["Priming Calls"]) == (39, 1, 1)


# With GEOS 3.11, the triangle contains the line only if it is prepared, or only if it is not.
TRIANGLE = "POLYGON((48 48.1,48.4 48.1,48.6 48.4,48 48.1))"
LINE = "LINESTRING(48.2 48.2,48.4 48.2,48.5 48.3)"
AROUND = "POLYGON((40 40,60 40,60 60,40 60,40 40))"


@pytest.mark.parametrize(
    ("outer", "inner", "predicate"),
    [
        ([LINE] * 3, [TRIANGLE, AROUND], "ST_Within"),
        (
            [TRIANGLE, AROUND.replace("0", "9"), TRIANGLE],
            [LINE, "LINESTRING(55 55,56 57)"],
            "ST_Contains",
        ),
    ],
    ids=["among several hits", "as the only hit"],
)
def test_valid_shapes_are_not_prepared_where_the_stock_scan_has_not(db, outer, inner, predicate):
    for name, shapes in (("land", outer), ("lots", inner)):
        db.rows(
            f"""CREATE TABLE {name} AS SELECT id, geom::geometry
                FROM unnest(%s::text[]) WITH ORDINALITY s(geom, id)""",
            shapes,
        )
    db.rows("CREATE INDEX ON lots USING gist (geom)")
    found = assert_batched(db, LATERAL.format("land", "lots", f"{predicate}(a.geom, b.geom)"))
    assert found["Exact Pairs"] >= 2


def test_a_resumed_probe_raises_no_new_error(db):
    """Its batch keeps only the first few lots, which kernels decide.  The bow tie comes next."""
    db.rows("""
        CREATE TABLE zones AS SELECT ST_Buffer(ST_Point(0, 0), 10) AS geom;
        CREATE TABLE lots AS SELECT i AS id, CASE i
            WHEN 5 THEN 'POLYGON((1 1,4 4,4 1,1 4,1 1))'
            ELSE ST_Buffer(ST_Point(i / 9.0, 0), 1, 2) END
          AS geom FROM generate_series(1, 9) i;
        CREATE INDEX ON lots USING gist (geom)""")
    query = """SELECT FROM zones a, generate_series(1, 1) WHERE EXISTS (SELECT FROM (
        SELECT id FROM lots b WHERE ST_Intersects(a.geom, b.geom) OFFSET 0) b WHERE id = 9)"""
    found = assert_batched(db, query)
    assert (found["Resumed Probes"], found["Priming Calls"]) == (1, 1)


@pytest.mark.parametrize(
    "tables", ["land a, LATERAL (SELECT FROM lots", "lots a, LATERAL (SELECT FROM land"]
)
def test_a_large_shape_that_is_left_to_postgis_stays_prepared(db, tables):
    """A call with another shape in between would have PostGIS prepare it again for each pair."""
    db.rows("""
        CREATE TABLE land AS SELECT ST_Collect(ST_Buffer(ST_Point(0, 0), 10, 200),
                                               'LINESTRING(10 0,12 1)') AS geom;
        CREATE TABLE lots AS SELECT ST_Buffer(ST_Point(i / 9.0, 0), 1, 2) AS geom
          FROM generate_series(1, 40) i;
        CREATE INDEX ON lots USING gist (geom); CREATE INDEX ON land USING gist (geom)""")
    query = f"SELECT FROM {tables} b WHERE ST_Intersects(a.geom, b.geom) OFFSET 0) b"
    found = assert_batched(db, query)
    assert (found["Exact Pairs"], found["Priming Calls"]) == (40, 0)


ODD = [
    "POLYGON EMPTY",
    "MULTIPOLYGON(EMPTY,((0 0,0.2 0,0.2 0.2,0 0)))",
    "MULTIPOINT(EMPTY,(0.2 0.2))",
    "CIRCULARSTRING(0 0,0.3 0.3,0.6 0)",
    "TRIANGLE((0 0,0.5 0,0 0.5,0 0))",
    "GEOMETRYCOLLECTION(LINESTRING(0 0,1 1))",
    "LINESTRING(0.2 0.2,0.2 0.2)",
    "LINESTRING(1e-300 0,0.5 0.6)",
    "LINESTRING(0 0,1e30 1e30)",
]


def test_odd_shapes_and_stale_boxes_are_left_to_postgis(db):
    shapes_make(db, "anywhere")
    db.rows("CREATE TABLE odd AS SELECT unnest(%s::text[])::geometry AS geom", ODD)
    db.rows("""INSERT INTO odd SELECT ST_QuantizeCoordinates(
                 'LINESTRING(0.123456 0.1,0.5 0.234567,0.456789 0.77777)', 0)""")
    found = assert_batched(
        db, "SELECT b.id FROM odd a JOIN shapes b ON ST_DWithin(a.geom, b.geom, 0.01)", 0.5
    )
    assert found["Kernel Pairs"] == 0 < found["Exact Pairs"]


def test_unequal_srids_raise_the_error_of_postgis(db):
    shapes_make(db, "anywhere")
    db.rows("CREATE TABLE other AS SELECT ST_SetSRID(geom, 4326) AS geom FROM shapes")
    with pytest.raises(psycopg2.Error, match="mixed SRID"):
        db.rows("SELECT count(*) FROM other a JOIN shapes b ON ST_Crosses(a.geom, b.geom)")


@pytest.mark.parametrize(
    "tables", ["large a JOIN shapes b", "shapes a JOIN large b", "large a JOIN large b"]
)
def test_large_shapes_are_decided_in_little_memory(db, tables):
    shapes_make(db, "anywhere")
    db.rows(LARGE.format(count=6, vertices=6000))
    db.set({"work_mem": "256kB", "hash_mem_multiplier": 1})
    outer, _, _, inner, _ = tables.split()
    for test in ("ST_Intersects", "ST_Contains", "ST_Touches"):
        query = f"""SELECT a.id, b.id FROM {outer} a, LATERAL (SELECT id FROM {inner} b
                    WHERE {test}(b.geom, a.geom) OFFSET 0) b"""
        found = assert_batched(db, query, may_be_empty=True)
        assert found["Kernel Pairs"] > 9 * found["Exact Pairs"]


# Islands with lakes, and with a coast of some thousand vertices; and small shapes all over them.
ISLANDS = """
    CREATE TABLE shapes AS SELECT id, ST_Translate(geom, {origin}, 0) AS geom FROM (
      SELECT -k AS id, ST_Difference(ST_Union(ST_Buffer(spot, 1.5, 20 * k)),
                                     ST_Union(ST_Buffer(spot, 0.5, 20 * k))) AS geom
      FROM (SELECT i % 3 + 1 AS k, ST_Point(random() * 12, random() * 12) AS spot
            FROM generate_series(1, 36) i) s GROUP BY k
      UNION ALL SELECT i, CASE i % 3 WHEN 0 THEN ST_Buffer(spot, size, 1)
          WHEN 1 THEN ST_MakeLine(spot, ST_Translate(spot, size, -size))
          ELSE ST_Collect(spot, ST_Translate(spot, size, size)) END
      FROM (SELECT i, ST_Point(random() * 14 - 1, random() * 14 - 1) AS spot,
                   0.001 + random() ^ 6 / 2 AS size FROM generate_series(1, 900) i) s) s;
    CREATE INDEX ON shapes USING gist (geom); ANALYZE shapes"""


@pytest.mark.parametrize("origin", [0, 20000, 100000])
def test_a_grid_places_most_small_shapes_in_large_polygons(db, origin):
    db.rows(ISLANDS.format(origin=origin))
    assert_agrees(db, "islands", PLAIN + VARIANTS, 0.7)
    query = LATERAL.format("shapes", "shapes", "a.id < 0 AND ST_Intersects(a.geom, b.geom)")
    (replay,) = replays(db.plan_nodes(query))
    assert replay["Devices"][0]["Pairs Run"] < 0.7 * replay["Kernel Pairs"]


def test_lines_are_measured_from_the_points_of_a_typed_column(db):
    shapes_make(db, "anywhere")
    db.rows("""
        CREATE TABLE spots AS SELECT i AS id,
          ST_Point(random(), random(), 4326)::geometry(Point, 4326)
          AS geom FROM generate_series(1, 3000) i;
        CREATE TABLE lines AS SELECT id, ST_SetSRID(geom, 4326) AS geom FROM shapes
          WHERE ST_Dimension(geom) = 1;
        CREATE INDEX ON spots USING gist (geom)""")
    for selected in ("count(*)", "a.id, b.id"):
        found = assert_batched(
            db, f"SELECT {selected} FROM lines a JOIN spots b ON ST_DWithin(a.geom, b.geom, 0.02)"
        )
        assert found["Kernel Pairs"] > 99 * found["Exact Pairs"]


def test_a_polygon_of_a_million_vertices_is_decided(db):
    shapes_make(db, "anywhere")
    db.rows(LARGE.format(count=1, vertices=1000000))
    query = """SELECT count(*) FROM large a, LATERAL (SELECT FROM shapes b
               WHERE ST_Intersects(a.geom, b.geom) OFFSET 0) b"""
    found = assert_batched(db, query)
    assert found["Kernel Pairs"] > 9 * found["Exact Pairs"]


LATERAL = "SELECT a.id, b.id FROM {} a, LATERAL (SELECT id FROM {} b WHERE {} OFFSET 0) b"
SQUARE = "(0 0,8 0,8 8,4 8,0 8,0 0)"


@pytest.mark.parametrize(
    ("polygon", "is_valid"),
    [
        (f"POLYGON({SQUARE},(0 0,3 1,1 3,0 0))", True),
        (f"POLYGON({SQUARE},(1 1,4 4,1 4,1 1),(4 4,7 4,7 7,4 4))", True),
        (f"MULTIPOLYGON(({SQUARE}),((8 8,9 8,9 9,8 8)))", True),
        (f"POLYGON({SQUARE},(0 0,5 3,8 8,3 5,0 0))", False),  # the hole cuts it in two
        (f"POLYGON({SQUARE},(0 0,-3 -1,-1 -3,0 0))", False),
        (f"POLYGON({SQUARE},(1 1,6 1,6 6,1 1),(1 1,5 2,5 3,1 1))", False),
        (f"MULTIPOLYGON(({SQUARE}),((8 8,7 5,5 7,8 8)))", False),
        (f"MULTIPOLYGON(({SQUARE}),((8 0,9 4,8 8,8 0)))", False),
    ],
)
def test_rings_may_touch_at_a_vertex_where_that_is_valid(db, polygon, is_valid):
    db.rows("CREATE TABLE land AS SELECT 1 AS id, %s::geometry AS geom", polygon)
    db.rows("""
        CREATE TABLE lots AS SELECT i AS id,
          ST_Buffer(ST_Point(random() * 8, random() * 8), 0.2, 1) AS geom
        FROM generate_series(1, 300) i; CREATE INDEX ON lots USING gist (geom)""")
    assert db.value("SELECT ST_IsValid(geom, 0) FROM land") == is_valid
    found = assert_batched(db, LATERAL.format("land", "lots", "ST_DWithin(a.geom, b.geom, 0.01)"))
    assert (found["Kernel Pairs"] > 290) == is_valid == (found["Exact Pairs"] < 300)


def test_a_ring_with_an_edge_of_a_few_last_bits_is_left_to_postgis(db):
    shapes_make(db, "anywhere")
    db.rows("""CREATE TABLE land AS SELECT 1 AS id,
               'POLYGON((0 0,0.7 0.1,0.7000000000000001 0.10000000000000002,0.2 0.7,0 0))'::geometry
               AS geom""")
    query = LATERAL.format("land", "shapes", "b.id % 12 > 1 AND ST_Intersects(a.geom, b.geom)")
    found = assert_batched(db, query)
    assert found["Exact Pairs"] > 3 * found["Kernel Pairs"]


def test_a_doubtful_pair_is_not_rejected_because_two_predicates_exclude_each_other(db):
    """One point lies a last bit from the hole.  PostGIS says neither "covers" nor "crosses"."""
    db.rows("""
        CREATE TABLE spots AS SELECT 1 AS id,
          'MULTIPOINT(0.5 100,0.14285714285714288 100.28571428571429)'::geometry AS geom
          UNION ALL SELECT 2, 'MULTIPOINT(0.5 100,0.6 100)';
        CREATE TABLE land AS SELECT 1 AS id, 'POLYGON((0 99,0 101,1 101,1 99,0 99),
          (0.14285714285714282 100.15168352334408,0.4285714285714287 100.42857142857143,
           0.1428571428571429 100.28571428571429,0.14285714285714282 100.15168352334408))'::geometry
          AS geom;
        CREATE INDEX ON land USING gist (geom)""")
    test = "a.geom && b.geom AND NOT ST_Covers(b.geom, a.geom) AND NOT ST_Crosses(a.geom, b.geom)"
    found = assert_batched(db, LATERAL.format("spots", "land", test), may_be_empty=True)
    assert (found["Kernel Pairs"], found["Exact Pairs"]) == (1, 1)


def test_two_predicates_that_postgis_prepares_for_are_one_test(db):
    shapes_make(db, "anywhere")
    test = "ST_Intersects(a.geom, b.geom) AND NOT ST_Contains(a.geom, b.geom)"
    query = LATERAL.format("shapes", "shapes", f"a.id <> b.id AND {test}")
    db.set({"track_functions": "all"})
    db.rows("BEGIN")
    matches = len(db.rows(query))
    calls = db.value("""SELECT coalesce(sum(calls), 0) FROM pg_stat_xact_user_functions
                        WHERE funcname = 'st_contains'""")
    db.rows("COMMIT")
    assert calls < matches / 10


@pytest.mark.parametrize(
    "key", ["ST_Reverse(geom)", "ST_Buffer(geom, 0.01, 1)", "ST_Centroid(geom)"]
)
def test_the_values_of_an_expression_index_are_tested(db, key, device):
    shapes_make(db, "anywhere")
    db.rows(f"""CREATE TABLE keyed AS TABLE shapes;
                CREATE INDEX ON keyed USING gist ({key}); ANALYZE keyed""")
    db.set({"gpugist.device": device})
    inner = key.replace("geom", "b.geom")
    for test in (f"ST_Intersects(a.geom, {inner})", f"ST_DWithin({inner}, a.geom, 0.05)"):
        found = assert_batched(db, LATERAL.format("shapes", "keyed", test))
        assert found["Kernel Pairs"] > 5 * found["Exact Pairs"]


def test_a_cheap_condition_rejects_pairs_before_their_exact_test(db):
    """No kernel takes a bow tie, so only the condition can have decided a pair."""
    db.rows("""
        CREATE TABLE ties AS SELECT i AS id,
          ST_Translate('POLYGON((0 0,3 3,3 0,0 3,0 0))'::geometry, random(), random()) AS geom
        FROM generate_series(1, 40) i; CREATE INDEX ON ties USING gist (geom)""")
    query = LATERAL.format("ties", "ties", "a.id < b.id AND ST_DWithin(a.geom, b.geom, 1)")
    assert assert_batched(db, query)["Exact Pairs"] == 40 * 39 / 2
    fails = "a.id <> b.id AND 1 / (a.id - b.id) <> 7 AND ST_DWithin(a.geom, b.geom, 1)"
    assert_batched(db, LATERAL.format("ties", "ties", fails))


def test_rows_that_do_not_fit_in_memory_are_still_tested_by_kernels(db):
    shapes_make(db, "anywhere")
    db.rows("""CREATE TABLE wide AS SELECT *, repeat(md5(id::text), 50) AS note FROM shapes;
               CREATE INDEX ON wide USING gist (geom)""")
    db.set({"work_mem": "64kB"})
    query = """SELECT a.id, b.* FROM shapes a, LATERAL (SELECT id, note, geom FROM wide b
               WHERE ST_Intersects(a.geom, b.geom) OFFSET 0) b"""
    found = assert_batched(db, query)
    assert found["Kernel Pairs"] > 9 * found["Exact Pairs"]


@pytest.mark.pocl_host
def test_no_decoder_reads_past_its_value(folder):
    copies = 20_000 if FULL else 400
    with sanitized_server("fuzz.so", folder, True) as (cluster, library):
        db = cluster.connect()
        db.rows(
            """CREATE FUNCTION fuzz(regprocedure, anyelement, int, int) RETURNS bigint LANGUAGE C
               AS %s, 'gpugist_fuzz_value'""",
            library,
        )
        shapes_make(db, "lattice", 1)
        db.rows(LARGE.format(count=1, vertices=300))
        db.rows("""INSERT INTO made TABLE large;
                   INSERT INTO made SELECT id, ST_Force4D(ST_Multi(geom)) FROM made;
                   INSERT INTO made SELECT id, postgis_dropbbox(geom) FROM made""")
        for kind in ("geometry", "geography"):
            share = (
                db.value(f"""
                SELECT avg(fuzz('ST_Covers({kind}, {kind})', geom::{kind}, {copies}, id + {SEED}))
                FROM made""")
                / copies
            )
            assert 0.02 < share < 0.5, kind
