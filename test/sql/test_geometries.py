"""Predicates and distances between any two shapes, against PostGIS.

GPUGIST_PAIRS says about how many pairs each kind of shape gives.  GPUGIST_BORDERS and
GPUGIST_RIVERS name gzipped CSVs of real polygons and lines, with WKT in their last column.
"""

import csv
import gzip
import math
import os

import psycopg2
import pytest

from helpers import ONE_OF_EACH_BACK_END, assert_batched, counts, device_row, using

PAIRS = int(os.environ.get("GPUGIST_PAIRS", "12000"))
GROUP = 60  # shapes that lie together, apart from all others
ROUTES = ["cpu", *ONE_OF_EACH_BACK_END]
PREDICATES = [
    *(
        f"ST_{name}(a.geom, b.geom)"
        for name in [
            *("Intersects", "Contains", "ContainsProperly", "Within", "Covers", "CoveredBy"),
            *("Touches", "Crosses", "Overlaps", "Equals"),
        ]
    ),
    "ST_ContainsProperly(b.geom, a.geom)",
    "ST_DWithin(a.geom, b.geom, 0.1)",
    "ST_DWithin(b.geom, a.geom, 0.037)",
    "ST_Intersects(a.geom, b.geom) AND NOT ST_Touches(b.geom, a.geom)",
    "a.geom && b.geom AND NOT ST_Covers(b.geom, a.geom) AND NOT ST_Crosses(a.geom, b.geom)",
]

# Each gives the corners of one kind of shape, within the unit square.
CORNERS = {
    "lattice": "(random() * 6)::int / 10.0, (random() * 6)::int / 10.0",
    "last bits": """(random() * 4)::int / 7.0 * (1 + (random() * 4 - 2)::int * 2 ^ -52),
                    (random() * 4)::int / 7.0
                      * (1 + (random() * 1.2)::int * 2 ^ -(random() * 52))""",
    "slivers": "random(), (random() * 2)::int / 4.0 + random() * 10 ^ -(random() * 15)",
    "anywhere": "random() * 0.8, random() * 0.8",
}
SHAPES = """
    CREATE FUNCTION corner() RETURNS geometry LANGUAGE sql AS 'SELECT ST_Point({corner})';
    CREATE FUNCTION corners(n int) RETURNS geometry[] LANGUAGE sql
      AS 'SELECT array_agg(corner()) FROM generate_series(1, n)';
    CREATE FUNCTION ring(n int) RETURNS geometry LANGUAGE sql AS
      'SELECT ST_AddPoint(l, ST_StartPoint(l)) FROM (SELECT ST_MakeLine(corners(n)) l OFFSET 0) s';
    CREATE FUNCTION hull(n int) RETURNS geometry LANGUAGE sql
      AS 'SELECT ST_ConvexHull(ST_Collect(corners(n)))';
    CREATE TABLE made AS SELECT i AS id, ST_Translate(CASE i % 12
        WHEN 0 THEN corner()
        WHEN 1 THEN ST_Collect(corners(1 + (random() ^ 4 * 20)::int))
        WHEN 2 THEN ST_MakeLine(corners(2))
        WHEN 3 THEN ST_MakeLine(corners(3 + (random() ^ 8 * 30)::int))
        WHEN 4 THEN ST_Collect(ST_MakeLine(corners(2)), ST_MakeLine(corners(2)))
        WHEN 5 THEN ring(3)
        WHEN 6 THEN ST_Reverse(hull(3))
        WHEN 7 THEN ST_Force3D(hull(9))
        WHEN 8 THEN ST_MakePolygon(ring(4 + (random() * 2)::int))
        WHEN 9 THEN ST_MakePolygon(ST_Boundary(ST_MakeEnvelope(-0.1, -0.1, 0.9, 0.9)),
                                   ARRAY[ring(3)])
        WHEN 10 THEN ST_Collect(ST_MakePolygon(ring(3)), ST_MakePolygon(ring(3)))
        ELSE ST_Segmentize(ST_Envelope(ST_Collect(corners(2))), 0.05) END,
      (i / {group}) % 50 * 2 * 10 ^ (i / {group} % 4 * 2), i / {group} * 2) AS geom
    FROM generate_series(0, {count} - 1) i;
    CREATE TABLE shapes AS SELECT * FROM made WHERE ST_IsValid(geom, 0);
    CREATE INDEX ON shapes USING gist (geom); ANALYZE shapes"""

# Zones share their borders, and pieces of lines their ends.
REAL = """
    CREATE TABLE shapes AS SELECT row_number() OVER ()::int AS id, geom FROM (
      SELECT piece AS geom FROM given, unnest('{8, 40, 300}'::int[]) most,
        ST_Subdivide(geom, most) piece
      UNION ALL SELECT ST_Boundary(piece) FROM given, ST_Subdivide(geom, 40) piece
      UNION ALL SELECT geom FROM given WHERE ST_NPoints(geom) < 3000) s WHERE ST_IsValid(geom, 0);
    CREATE INDEX ON shapes USING gist (geom); ANALYZE shapes"""

JOIN = "SELECT a.id AS a, b.id AS b FROM {outer} a JOIN shapes b ON {test}"
DIFFERENCES = """WITH got AS ({query})
                 (TABLE got EXCEPT ALL TABLE truth) UNION ALL (TABLE truth EXCEPT ALL TABLE got)"""

# GEOS can fail even for valid shapes.  This keeps the outer ones for which it does not.
ANSWERED = """
    DROP TABLE IF EXISTS answered; CREATE TABLE answered (LIKE shapes);
    DO $$ DECLARE a shapes; BEGIN FOR a IN TABLE shapes LOOP BEGIN
      PERFORM count(*) FROM shapes b WHERE {test};
      INSERT INTO answered SELECT a.*;
    EXCEPTION WHEN internal_error THEN NULL; END; END LOOP; END $$"""


@pytest.fixture(autouse=True)
def by_index(db):
    db.set({"enable_seqscan": "off"})


def shapes_make(db, kind, pairs=PAIRS):
    count = GROUP * math.ceil(pairs / GROUP**2 * 2.5)
    db.rows(SHAPES.format(corner=CORNERS[kind], group=GROUP, count=count))


def truth_make(db, test):
    """Returns a query that PostGIS can answer, and leaves its answer in a table."""
    with using(db, {"gpugist.mode": "off"}):
        db.rows("DROP TABLE IF EXISTS truth")
        try:
            query = JOIN.format(outer="shapes", test=test)
            db.rows(f"CREATE UNLOGGED TABLE truth AS {query}")
        except psycopg2.InternalError as error:
            assert "TopologyException" in str(error)
            db.rows(ANSWERED.format(test=test))
            query = JOIN.format(outer="answered", test=test)
            db.rows(f"CREATE UNLOGGED TABLE truth AS {query}")
    return query


def is_left_to_postgis(db, test, a, b):
    """Next to a border its own answer can depend on whether it has prepared either shape yet."""
    db.rows(f"""CREATE TABLE one AS SELECT * FROM shapes WHERE id = {a};
                CREATE TABLE other AS SELECT * FROM shapes WHERE id = {b};
                CREATE INDEX ON other USING gist (geom)""")
    found = counts(db, f"SELECT FROM one a, LATERAL (SELECT FROM other b WHERE {test} OFFSET 0) b")
    db.rows("DROP TABLE one, other")
    return found["Probes"] == 1 and found["Kernel Pairs"] == 0


def assert_agrees(db, kind, least_share):
    """Every route gives PostGIS's pairs, and decides at least that share of them itself."""
    db.set({"statement_timeout": 0})
    fallbacks = {name: device_row(db, "fallbacks", name) for name in ROUTES[1:]}
    for test in PREDICATES:
        query = truth_make(db, test)
        for route in ROUTES:
            with using(db, {"gpugist.device": route}):
                for a, b in db.rows(DIFFERENCES.format(query=query)):
                    shapes = f"SELECT ST_AsText(geom, 20) FROM shapes WHERE id IN ({a}, {b})"
                    assert is_left_to_postgis(db, test, a, b), (test, route, db.rows(shapes))
        found = counts(db, query)
        pairs = found["Kernel Pairs"] + found["Exact Pairs"]
        print(f"{kind}: {test}: {pairs} pairs, {found['Kernel Pairs']} by kernels")
        assert found["Kernel Pairs"] >= least_share * pairs, test
    assert all(device_row(db, "fallbacks", name) == fallbacks[name] for name in ROUTES[1:])


@pytest.mark.parametrize(
    ("kind", "least_share"),
    [("lattice", 0.4), ("last bits", 0.3), ("slivers", 0.3), ("anywhere", 0.85)],
)
def test_generated_shapes_agree_with_postgis(db, kind, least_share):
    shapes_make(db, kind)
    assert_agrees(db, kind, least_share)


def test_shapes_that_share_borders_and_ends_agree_with_postgis(db):
    db.rows("CREATE TABLE given (geom geometry)")
    csv.field_size_limit(1 << 30)
    for name in ("GPUGIST_BORDERS", "GPUGIST_RIVERS"):
        if name in os.environ:
            with gzip.open(os.environ[name], "rt") as file:
                texts = [row[-1] for row in csv.reader(file)][1:]
            db.rows("INSERT INTO given SELECT unnest(%s::text[])::geometry", texts)
    db.rows("""DELETE FROM given WHERE NOT ST_IsValid(geom, 0);
        INSERT INTO given SELECT ST_Buffer(ST_MakeLine(ST_Point(random() * 8, random() * 8)), 0.2)
          FROM generate_series(1, 12);
        INSERT INTO given SELECT ST_MakeLine(ST_Point(i / 30.0, 4 + 3 * sin(i / 9.0)) ORDER BY i)
          FROM generate_series(1, 240) i""")
    db.rows(REAL)
    assert_agrees(db, "borders", 0.4)


@pytest.mark.parametrize("device", ONE_OF_EACH_BACK_END)
def test_a_named_device_makes_the_tests(db, device):
    shapes_make(db, "anywhere")
    with using(db, {"gpugist.device": device}):
        plan = db.value(
            "EXPLAIN (ANALYZE, FORMAT JSON) " + JOIN.format(outer="shapes", test=PREDICATES[6])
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


@pytest.mark.parametrize(
    "tables", ["land a, LATERAL (SELECT FROM lots", "lots a, LATERAL (SELECT FROM land"]
)
def test_a_large_shape_that_is_left_to_postgis_stays_prepared(db, tables):
    """A call with another shape in between would have PostGIS prepare it again for each pair."""
    db.rows("""
        CREATE TABLE land AS SELECT ST_Collect(ST_Buffer(ST_Point(0, 0), 10, 200),
                                               'POLYGON((10 0,12 0,12 1,10 0))') AS geom;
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


LARGE = """
    CREATE TABLE large AS SELECT k AS id,
      ST_MakePolygon(ST_AddPoint(line, ST_StartPoint(line))) AS geom
    FROM generate_series(1, {count}) k, LATERAL (SELECT ST_MakeLine(ST_Point(
      k * 0.01 + 0.4 + r * cos(t), 0.4 + r * sin(t)) ORDER BY t) AS line
      FROM (SELECT 2 * pi() * i / {vertices} AS t, 0.3 + 0.05 * sin(i * 200.0 / {vertices}) AS r
            FROM generate_series(1, {vertices}) i) s) s;
    CREATE INDEX ON large USING gist (geom)"""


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
