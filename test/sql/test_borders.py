"""Points on borders, and at every distance from them down to the last bit, against PostGIS.

GPUGIST_BORDERS names a gzipped CSV of real polygons (id, code, name, WKT) to use in place of
generated ones, and GPUGIST_POINTS says how many points to try.
"""

import gzip
import os

import pytest

from helpers import DEVICES, SEED, counts, forced, using

POINTS = int(os.environ.get("GPUGIST_POINTS", "12000"))

# Cells that share their jagged borders, with holes, near the origin and far from it.
GENERATED = """
    INSERT INTO lands (id, geom)
    SELECT row_number() OVER (), ST_SetSRID(ST_Translate(geom, shift, shift / 2), 4326)
    FROM unnest('{0, 170.1, 4e6}'::float8[]) shift,
         ST_Subdivide(ST_Difference(
             (SELECT ST_Buffer(ST_MakeLine(ST_Point(random() * 8 - 4, random() * 8 - 4)), 0.3)
              FROM generate_series(1, 30) WHERE shift >= 0),
             ST_Buffer(ST_GeneratePoints(ST_MakeEnvelope(-4, -4, 4, 4), 30, 1), 0.1)), 400) geom"""

# A third lie within four steps of float8, and the rest up to thousands of steps of float4 away.
POINTS_SQL = """
    CREATE TABLE edges AS
    SELECT row_number() OVER () AS n, x, y, x2, y2
    FROM (SELECT ST_X(d.geom) AS x, ST_Y(d.geom) AS y,
                 lead(ST_X(d.geom)) OVER ring AS x2, lead(ST_Y(d.geom)) OVER ring AS y2
          FROM lands, ST_DumpPoints(geom) d
          WINDOW ring AS (PARTITION BY id, path[:cardinality(path) - 1] ORDER BY path)) s
    WHERE x2 IS NOT NULL;
    CREATE TABLE spots AS
    SELECT id, ST_Point(x + round(random() * 8 - 4) * step * (abs(x) + 1e-3),
                        y + round(random() * 8 - 4) * step * (abs(y) + 1e-3),
                        4326)::geometry(Point, 4326) AS geom
    FROM (SELECT id, x + along * (x2 - x) AS x, y + along * (y2 - y) AS y, step
          FROM (SELECT id, 1 + floor(random() * (SELECT count(*) FROM edges))::bigint AS n,
                       greatest(random() * 2 - 1, 0) AS along,
                       2 ^ (greatest(floor(random() * 60) - 20, 0) - 53) AS step
                FROM generate_series(1, {points}) id) s JOIN edges USING (n)) s;
    CREATE INDEX ON spots USING gist (geom);
    CREATE TABLE loose AS SELECT id, geom::geometry FROM spots WHERE id % 4 = 0;
    CREATE INDEX ON loose USING gist (geom);
    CREATE TABLE askers AS SELECT * FROM spots WHERE id % 4 = 0;
    CREATE INDEX ON lands USING gist (geom);
    UPDATE lands SET frame = ST_Envelope(geom)"""

# `IS TRUE` keeps a large polygon from being unpacked for every key of the index.
TRUTH = """
    CREATE TABLE truth AS
    SELECT l.id AS land, s.id AS spot, s.geom FROM lands l JOIN spots s
    ON s.geom && l.frame AND ST_Intersects(l.geom, s.geom) IS TRUE;
    CREATE INDEX ON truth (land);
    CREATE TABLE inside AS
    SELECT land, spot FROM lands l, LATERAL (SELECT * FROM truth t WHERE t.land = l.id OFFSET 0) t
    WHERE ST_Contains(l.geom, t.geom) IS TRUE"""

DIGEST = "SELECT l.id, count(*), sum(hashint4(s.id)) FROM {} GROUP BY 1"
EXPECTED = "SELECT land, count(*), sum(hashint4(spot)) FROM {} GROUP BY 1"
CASES = {
    "counts": (
        "SELECT l.id, count(*) FROM lands l JOIN spots s ON ST_Contains(l.geom, s.geom) GROUP BY 1",
        "SELECT land, count(*) FROM inside GROUP BY 1",
    ),
    "keys": (
        DIGEST.format("lands l JOIN spots s ON ST_Intersects(l.geom, s.geom)"),
        EXPECTED.format("truth"),
    ),
    "rows": (
        DIGEST.format("lands l JOIN loose s ON ST_Within(s.geom, l.geom)"),
        EXPECTED.format("inside WHERE spot % 4 = 0"),
    ),
    "points as probes": (
        DIGEST.format("askers s JOIN lands l ON ST_Covers(l.geom, s.geom)"),
        EXPECTED.format("truth WHERE spot % 4 = 0"),
    ),
}
SETTINGS = {"search_path": "borders, public", "statement_timeout": 0, "work_mem": "64MB"}


@pytest.fixture(scope="module")
def borders(cluster):
    session = cluster.connect()
    session.set({**SETTINGS, "gpugist.mode": "off"})
    session.rows("CREATE SCHEMA borders; SELECT setseed(%s)", SEED % 1000 / 1000)
    session.rows("CREATE TABLE lands (id int, code text, name text, geom geometry, frame geometry)")
    if "GPUGIST_BORDERS" in os.environ:
        with (
            gzip.open(os.environ["GPUGIST_BORDERS"]) as file,
            session.connection.cursor() as cursor,
        ):
            cursor.copy_expert(
                "COPY lands (id, code, name, geom) FROM STDIN (FORMAT csv, HEADER)", file
            )
        session.rows("UPDATE lands SET geom = ST_SetSRID(geom, 4326)")
    else:
        session.rows(GENERATED)
    session.rows(POINTS_SQL.format(points=POINTS))
    session.rows("VACUUM ANALYZE lands, spots, loose, askers")
    with using(session, {"enable_seqscan": "off"}):
        session.rows(TRUTH)
    assert (
        0
        < session.value("SELECT count(*) FROM inside")
        < session.value("SELECT count(*) FROM truth")
    )
    yield
    session.rows("DROP SCHEMA borders CASCADE")
    session.close()


@pytest.mark.parametrize("route", ["cpu", *{name.split(":")[0]: name for name in DEVICES}.values()])
@pytest.mark.parametrize("case", CASES)
def test_points_at_borders(cluster, borders, case, route):
    query, expected = CASES[case]
    session = forced(cluster, route, SETTINGS)
    found = counts(session, f"CREATE TEMP TABLE answer AS {query}")
    print(
        f"\n{case} on {route}: {found['Kernel Pairs']} kernel pairs, {found['Exact Pairs']} exact"
    )
    assert sorted(session.rows("TABLE answer")) == sorted(session.rows(expected))
    assert found["Kernel Pairs"] > 0 and found["Exact Pairs"] > 0
    assert found["Stock Probes"] == found["Fallbacks"] == 0
    assert (found["Device Probes"] > 0) == (route != "cpu")
    session.close()
