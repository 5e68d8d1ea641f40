"""Exact tests of points on the sphere and on spheroids, against PostGIS."""

import math

import psycopg2
import pytest

from geometries import EXTRA_PAIRS, GROUP, PAIRS, assert_agrees
from helpers import assert_batched, assert_stock_rows

TESTS = [
    "ST_DWithin(a.geom, b.geom, a.reach)",
    "ST_DWithin(b.geom, a.geom, a.reach, false)",
    "ST_Intersects(a.geom, b.geom)",
]
# Kernels take these only where the polygon is to cover the point: in a third of the pairs.
COVERS = ["ST_Covers(a.geom, b.geom)", "ST_CoveredBy(a.geom, b.geom)"]

# Each gives the longitude and latitude of a group, and its size in metres.
PLACES = {
    "anywhere": "random() * 360 - 180, random() * 170 - 85, 10 ^ (2 + random() * 3.5)",
    "antimeridian": "180 - g % 2 * 360, random() * 170 - 85, 10 ^ (2 + random() * 3)",
    "poles": "random() * 360 - 180, (90 - random() ^ 4 * 3) * (-1) ^ g, 10 ^ (3 + random() * 2)",
    "continents": "random() * 360 - 180, random() * 180 - 90, 1e6 + random() * 5e6",
}

# A group has polygons, a line and a multipoint; points anywhere, on their vertices and on their
# edges; and points that are all but exactly its reach from its middle.
SHAPES = """
    CREATE TABLE groups AS SELECT g, ST_Point(lon, lat, {srid})::geography AS middle, size
      FROM generate_series(1, {groups}) g, LATERAL (SELECT {place} WHERE g > 0) p(lon, lat, size);
    CREATE FUNCTION around(middle geography, size float8, n int) RETURNS geometry[] LANGUAGE sql AS
      'SELECT array_agg(ST_Project(middle, size * (0.6 + random() * 0.4),
                                   2 * pi() * (i + random() * 0.4) / n)::geometry ORDER BY i)
       FROM generate_series(0, n - 1) i';
    CREATE FUNCTION ring(corners geometry[]) RETURNS geometry LANGUAGE sql
      AS 'SELECT ST_MakeLine(corners || corners[1])';
    CREATE TABLE outlines AS SELECT g, size, unnest(ARRAY[
        ST_MakePolygon(ring(around(middle, size, 4))),
        ST_MakePolygon(ring(around(middle, size, 90)), ARRAY[ring(around(middle, size / 3, 5))]),
        ST_Collect(ST_MakePolygon(ring(around(middle, size / 3, 5))),
                   ST_MakePolygon(ring(around(ST_Project(middle, size, 1), size / 3, 5)))),
        ST_MakeLine(around(middle, size, 6)),
        ST_Collect(around(middle, size, 3))])::geography AS geom FROM groups;
    CREATE TABLE shapes AS SELECT row_number() OVER ()::int AS id, size / 2 AS reach, geom FROM (
      SELECT size, geom FROM outlines
      UNION ALL SELECT size, middle FROM groups
      UNION ALL SELECT size, ST_Project(middle, size * random() * 1.3, random() * 2 * pi())
        FROM groups, generate_series(1, 40)
      UNION ALL SELECT size, ST_Project(middle, size / 2 * (1 + (i % 2 * 2 - 1) * 10 ^ (-2 * i)),
                                        random() * 2 * pi())
        FROM groups, generate_series(1, 6) i
      UNION ALL SELECT size, ST_GeometryN(ST_Points(ST_Segmentize(geom, size / 2)::geometry), i)
        FROM outlines, generate_series(1, 2) i) s;
    CREATE INDEX ON shapes USING gist (geom); ANALYZE shapes"""

# This keeps the polygons, with negative numbers, and strews many more points over them.
CROWD = """
    DELETE FROM shapes WHERE ST_Dimension(geom::geometry) < 2; UPDATE shapes SET id = -id;
    INSERT INTO shapes SELECT row_number() OVER (), size / 8,
        ST_Project(middle, size * random() * 1.1, random() * 2 * pi())
      FROM groups, generate_series(1, {points});
    ANALYZE shapes"""
IN_POLYGONS = [
    f"a.id < 0 AND {test}"
    for test in (TESTS[0], TESTS[2], COVERS[0], "ST_CoveredBy(b.geom, a.geom)")
]

NEAR = """SELECT a.id, b.id FROM shapes a, LATERAL (SELECT id FROM shapes b
          WHERE ST_DWithin(a.geom, b.geom, a.reach) OFFSET 0) b"""


@pytest.fixture(autouse=True)
def by_index(db):
    db.set({"enable_seqscan": "off"})


def shapes_make(db, place, srid=4326, crowding=1):
    """Groups that overlap give more pairs, so there are fewer of those."""
    groups = max(2, math.ceil((PAIRS / GROUP**2 * 2) ** (1 / crowding)))
    db.rows(SHAPES.format(place=PLACES[place], groups=groups, srid=srid))


@pytest.mark.parametrize(
    ("place", "crowding", "least_share"),
    [("anywhere", 1, 0.7), ("antimeridian", 1, 0.7), ("poles", 1.5, 0.7), ("continents", 1.5, 0.5)],
)
def test_generated_shapes_agree_with_postgis(db, place, crowding, least_share):
    shapes_make(db, place, crowding=crowding)
    assert_agrees(db, place, TESTS, least_share)
    assert_agrees(db, place, COVERS, least_share / 4)


@pytest.mark.parametrize("place", PLACES)
def test_generated_shapes_with_many_points_agree_with_postgis(db, place):
    db.rows(SHAPES.format(place=PLACES[place], groups=6, srid=4326))
    db.rows(CROWD.format(points=EXTRA_PAIRS // 7))
    assert_agrees(db, f"crowded {place}", IN_POLYGONS, 0.4)


@pytest.fixture
def srid_add(db):
    def add(definition):
        db.rows("INSERT INTO spatial_ref_sys (srid, proj4text) VALUES (30999, %s)", definition)
        return 30999

    yield add
    db.rows("DELETE FROM spatial_ref_sys WHERE srid = 30999")


@pytest.mark.parametrize(
    ("axes", "least_share"),
    [("+a=3396190 +b=3376200", 0.7), ("+a=6371000 +b=6371000", 0.7), ("+a=6400000 +b=4000000", 0)],
)
def test_distances_are_those_of_the_srids_spheroid(db, srid_add, axes, least_share):
    shapes_make(db, "anywhere", srid_add(f"+proj=longlat {axes} +no_defs"))
    assert_agrees(db, axes, TESTS[:2], least_share)


def test_a_spheroid_is_not_looked_up_for_rows_that_are_not_reached(db, cluster, srid_add):
    srid = srid_add("+proj=longlat +a=6371000 +b=6371000 +no_defs")
    db.rows(f"""
        CREATE TABLE shapes AS SELECT i AS id, 1000 AS reach,
          ST_Point(i, 0, CASE WHEN i > 21 THEN {srid} ELSE 4326 END)::geography AS geom
        FROM generate_series(1, 40) i;
        CREATE INDEX ON shapes USING gist (geom);
        DELETE FROM spatial_ref_sys WHERE srid = {srid}""")
    other = cluster.connect()
    other.set({"search_path": "test, public", "enable_seqscan": "off", "gpugist.mode": "force"})
    assert_stock_rows(other, NEAR + " LIMIT 20")
    with pytest.raises(psycopg2.Error, match=str(srid)):
        other.rows(NEAR)
    other.close()


@pytest.mark.parametrize(
    "shape",
    [
        "POLYGON((0 0,120 -1,-120 -1,0 0))",
        "POLYGON((-170 -80,0 -80,170 -80,170 80,0 80,-170 80,-170 -80))",
        "POLYGON((0 0,20 20,20 0,0 20,0 0))",
        "GEOMETRYCOLLECTION(POLYGON((0 0,40 0,40 40,0 0)))",
    ],
)
def test_a_hemisphere_or_an_odd_polygon_is_left_to_postgis(db, shape):
    db.rows("CREATE TABLE land AS SELECT %s::geography AS geom", shape)
    db.rows("""
        CREATE TABLE spots AS SELECT i AS id,
          ST_Point(random() * 360 - 180, random() * 180 - 90)::geography AS geom
        FROM generate_series(1, 3000) i; CREATE INDEX ON spots USING gist (geom)""")
    query = """SELECT b.id FROM land a, LATERAL (SELECT id FROM spots b
               WHERE ST_Covers(a.geom, b.geom) OFFSET 0) b"""
    found = assert_batched(db, query, may_be_empty=True)
    assert found["Kernel Pairs"] == 0 < found["Exact Pairs"]


# Each zone has points well inside it, and then one on a vertex.
ZONES = """
    CREATE TABLE zones AS SELECT i AS id, ST_Buffer(ST_Point(i * 7 - 170 + random(),
      random() * 120 - 60), 2, {corners})::geography AS geom FROM generate_series(1, 48) i;
    CREATE TABLE spots AS SELECT row_number() OVER () AS id, geom FROM (
      SELECT ST_Project(ST_Centroid(geom), 100 * i, 0) AS geom
        FROM zones, generate_series(1, {inside}) i
      UNION ALL SELECT ST_PointN(ST_ExteriorRing(geom::geometry), {corners} / 2) FROM zones) s;
    CREATE INDEX ON spots USING gist (geom)"""


@pytest.mark.parametrize("inside", [0, 3], ids=["as the only hit", "among several hits"])
@pytest.mark.parametrize("corners", [4, 40])
@pytest.mark.parametrize("test", ["ST_Intersects(a.geom, b.geom)", "ST_DWithin(b.geom, a.geom, 0)"])
def test_a_point_on_a_vertex_takes_the_stock_scans_code_path(db, test, corners, inside):
    db.rows(ZONES.format(corners=corners, inside=inside))
    query = (
        f"SELECT a.id, b.id FROM zones a, LATERAL (SELECT id FROM spots b WHERE {test} OFFSET 0) b"
    )
    found = assert_batched(db, query, may_be_empty=True)
    assert found["Kernel Pairs"] == 48 * inside
    assert found["Exact Pairs"] == found["Priming Calls"] == 48


def test_a_point_s_window_has_the_bits_of_its_key(db):
    """A key is about half a metre wide, so a window that is one float off meets other points."""
    db.rows("""
        CREATE TABLE posts AS SELECT id, ST_Point(
            greatest(round(random() * 360 - 180) + (id % 9 > 0)::int * -random(), -180),
            round((random() * 178 - 89)::numeric, id % 7))::geography AS g
          FROM generate_series(1, 1500) id;
        INSERT INTO posts SELECT id, ST_Project(g, random(), random() * 6)
          FROM posts, generate_series(1, 3);
        CREATE INDEX ON posts USING gist (g); ANALYZE posts""")
    assert_batched(db, "SELECT a.ctid, b.ctid FROM posts a JOIN posts b ON b.g && a.g")
