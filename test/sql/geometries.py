"""Generated shapes, and the comparison of their pairs with PostGIS's on every route.

GPUGIST_PAIRS says about how many pairs each kind of shape gives.
"""

import math
import os
import re

import psycopg2

from helpers import ONE_OF_EACH_BACK_END, counts, device_row, using

PAIRS = int(os.environ.get("GPUGIST_PAIRS", "12000"))
# Some tests only make up the number of pairs in a long run, so by default they are smaller.
EXTRA_PAIRS = int(os.environ.get("GPUGIST_PAIRS", "2400"))
GROUP = 60  # shapes that lie together, apart from all others
ROUTES = ["cpu", *ONE_OF_EACH_BACK_END]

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

# Stretches each shape over its group's unit square, so that all pairs in a group have equal boxes.
# Some then come again: reversed, as a multi form, or with their rings starting at another vertex.
STRETCHED = f"""
    CREATE TABLE stretched AS SELECT id, ST_Translate(ST_Scale(ST_Translate(geom, -x, -y),
        1 / (ST_XMax(geom) - x), 1 / (ST_YMax(geom) - y)),
        floor(x + 0.15), id / {GROUP} * 2) AS geom
      FROM shapes, ST_XMin(geom) x, ST_YMin(geom) y WHERE ST_XMax(geom) > x AND ST_YMax(geom) > y;
    TRUNCATE shapes;
    INSERT INTO shapes SELECT id * 4 + n, copy FROM stretched,
        LATERAL (VALUES (0, geom), (1, ST_Reverse(geom)), (2, ST_Multi(geom)),
                        (3, ST_Normalize(geom))) v(n, copy)
      WHERE ST_IsValid(geom, 0) AND (n = 0 OR id % 5 < 2);
    ANALYZE shapes"""

LARGE = """
    CREATE TABLE large AS SELECT k AS id,
      ST_MakePolygon(ST_AddPoint(line, ST_StartPoint(line))) AS geom
    FROM generate_series(1, {count}) k, LATERAL (SELECT ST_MakeLine(ST_Point(
      k * 0.01 + 0.4 + r * cos(t), 0.4 + r * sin(t)) ORDER BY t) AS line
      FROM (SELECT 2 * pi() * i / {vertices} AS t, 0.3 + 0.05 * sin(i * 200.0 / {vertices}) AS r
            FROM generate_series(1, {vertices}) i) s) s;
    CREATE INDEX ON large USING gist (geom)"""


JOIN = "SELECT a.id AS a, b.id AS b FROM {outer} a JOIN shapes b ON {test}"
DIGEST = "SELECT count(*), sum(hashint8(a::int8 << 32 | b)) FROM ({query}) s"
DIFFERENCES = """CREATE TABLE got AS {query};
                 (TABLE got EXCEPT ALL TABLE truth) UNION ALL (TABLE truth EXCEPT ALL TABLE got)"""

# GEOS can fail even for valid shapes.  This keeps the outer ones for which it does not.
# ST_Equals uses an index only on its first argument.
ANSWERED = """
    DROP TABLE IF EXISTS answered; CREATE TABLE answered (LIKE shapes INCLUDING INDEXES);
    DO $$ DECLARE a shapes; BEGIN FOR a IN TABLE shapes LOOP BEGIN
      PERFORM count(*) FROM shapes b WHERE {test};
      INSERT INTO answered SELECT a.*;
    EXCEPTION WHEN internal_error THEN NULL; END; END LOOP; END $$"""


def shapes_make(db, kind, pairs=PAIRS):
    count = GROUP * math.ceil(pairs / GROUP**2 * 2.5)
    db.rows(SHAPES.format(corner=CORNERS[kind], group=GROUP, count=count))


def truth_make(db, test):
    """Returns a query that PostGIS can answer, and leaves its answer in a table."""
    outer = "shapes"
    with using(db, {"gpugist.mode": "off"}):
        db.rows("DROP TABLE IF EXISTS truth")
        while True:
            query = JOIN.format(outer=outer, test=test)
            try:
                db.rows(f"CREATE UNLOGGED TABLE truth AS {query}")
                return query
            except psycopg2.InternalError as error:
                place = re.search(r"TopologyException: .* at (\S+) (\S+\d)", str(error)).groups()
            # Whether it fails can also hang on the outer row before.
            if outer == "answered":
                db.rows("DELETE FROM answered WHERE geom <#> ST_Point(%s, %s) < 0.1", *place)
            else:
                db.rows(ANSWERED.format(test=test))
            outer = "answered"


def is_left_to_postgis(db, test, a, b):
    """Next to a border its own answer can depend on whether it has prepared either shape yet."""
    db.rows(f"""CREATE TABLE one AS SELECT * FROM shapes WHERE id = {a};
                CREATE TABLE other AS SELECT * FROM shapes WHERE id = {b};
                CREATE INDEX ON other USING gist (geom)""")
    found = counts(db, f"SELECT FROM one a, LATERAL (SELECT FROM other b WHERE {test} OFFSET 0) b")
    db.rows("DROP TABLE one, other")
    return found["Probes"] == 1 and found["Kernel Pairs"] == 0


def is_miscounted_by_postgis(db, test, a, b):
    """On the sphere it can misplace one point, although it places those 1 mm around it rightly."""
    if db.value("SELECT pg_typeof(geom)::text FROM shapes LIMIT 1") != "geography":
        return False
    with using(db, {"gpugist.mode": "off"}):
        return db.value(f"""
            SELECT bool_and(({test}) <> EXISTS (SELECT FROM truth t WHERE t.a = {a} AND t.b = {b}))
            FROM shapes a, (SELECT id, reach, ST_Project(geom, 0.001, i * pi() / 4) AS geom
                            FROM shapes, generate_series(1, 8) i
                            WHERE id = {b} AND GeometryType(geom) = 'POINT' OFFSET 0) b
            WHERE a.id = {a} AND ST_Dimension(a.geom::geometry) = 2""")


def pairs_compare(db, test, query):
    """Returns the numbers of pairs that kernels and PostGIS have decided."""
    tally = "SELECT kernel_pairs, exact_pairs FROM gpugist.stats"
    before, digest, after = (db.rows(each) for each in (tally, DIGEST.format(query=query), tally))
    if digest != db.rows(DIGEST.format(query="TABLE truth")):
        for a, b in db.rows(DIFFERENCES.format(query=query)):
            shapes = f"SELECT ST_AsText(geom, 20) FROM shapes WHERE id IN ({a}, {b})"
            if is_left_to_postgis(db, test, a, b):
                print(f"{test}: PostGIS's answer for {a} and {b} goes by the order of its calls")
            else:
                assert is_miscounted_by_postgis(db, test, a, b), (test, db.rows(shapes))
                print(f"{test}: PostGIS miscounts the edges of {a} from the point {b}")
        db.rows("DROP TABLE got")
    return [now - then for now, then in zip(after[0], before[0], strict=True)]


def assert_agrees(db, kind, tests, least_share):
    """Every route gives PostGIS's pairs, and decides at least that share of them itself."""
    db.set({"statement_timeout": 0})
    fallbacks = {name: device_row(db, "fallbacks", name) for name in ROUTES[1:]}
    for test in tests:
        query = truth_make(db, test)
        for route in ROUTES:
            with using(db, {"gpugist.device": route}):
                decided, left = pairs_compare(db, test, query)
            print(f"{kind}: {test}: {route}: {decided + left} pairs, {decided} by kernels")
            assert decided >= least_share * (decided + left) and decided + left > 0, (test, route)
    assert all(device_row(db, "fallbacks", name) == fallbacks[name] for name in ROUTES[1:])
