"""The join node for the lines and polygons that are nearest to points."""

import psycopg2
import pytest

from fused import FUSING, assert_fused, is_fused
from helpers import PARALLEL, node_types, using

DISTANCE = "s.geom <-> t.geom"
WAVE = """(SELECT ST_MakeLine(ST_Point(x + i * 0.05, y + sin(i * 0.3 + id)) ORDER BY i)
           FROM generate_series(1, {}) i)"""
SHAPES = {
    "short lines": WAVE.format(5),
    "long lines": WAVE.format(300),
    "polygons": "ST_Buffer(ST_Point(x, y), 0.5 + random() * 2, 2)",
    "large rings": "ST_Difference(ST_Buffer(ST_Point(x, y), 3, 30), ST_Buffer(ST_Point(x, y), 2))",
    "points too": f"""(ARRAY[ST_Point(x, y), ST_Collect(ST_Point(x, y), ST_Point(y, x)),
                              {WAVE.format(9)}])[id % 3 + 1]""",
}


def tables_make(db, shape, trips=600):
    db.set(FUSING)
    db.rows(f"""
        CREATE TABLE shapes AS SELECT id, {shape} AS geom FROM
          (SELECT id, id % 10 * 10 + random() AS x, id / 10 * 10 + random() AS y
           FROM generate_series(0, 99) id) s;
        CREATE TABLE trips AS SELECT id, ST_Point(random() * 110 - 5, random() * 110 - 5) AS geom
          FROM generate_series(1, {trips}) id;
        CREATE INDEX ON shapes USING gist (geom)""")
    db.rows("VACUUM ANALYZE shapes, trips")


def nearest(outputs, keep=1, columns="t.id, n.*", rest=""):
    return f"""SELECT {columns} FROM trips t, LATERAL
               (SELECT {outputs} FROM shapes s ORDER BY {DISTANCE} LIMIT {keep}) n {rest}"""


@pytest.mark.parametrize("kind", SHAPES)
def test_kernels_find_the_rows_and_distances_have_postgiss_bits(db, device, kind):
    tables_make(db, SHAPES[kind])
    db.set({"gpugist.device": device})
    for keep in (1, 5):
        node = assert_fused(db, nearest(f"id, {DISTANCE}, ST_Distance(t.geom, s.geom)", keep))
        assert node["Exact Pairs"] < 30 * keep
        if kind.startswith("l"):
            assert node["Distances Shortened"] > 1100 * keep
    assert_fused(db, nearest("id", 3, "n.id, count(*)", "GROUP BY 1"), aggregates=True)


def test_the_host_settles_what_floats_cannot(db, device):
    tables_make(db, SHAPES["long lines"])
    db.set({"gpugist.device": device})
    db.rows("""INSERT INTO shapes SELECT -id - 1, ST_Translate(geom, 1e-9, 1e-9) FROM shapes""")
    assert 1200 <= assert_fused(db, nearest("id"))["Exact Pairs"] < 1400


def test_ties_and_values_that_kernels_do_not_take(db, device):
    tables_make(db, "ST_Expand(ST_SnapToGrid(ST_Point(x, y), 10), 4 + id % 3)")
    db.set({"gpugist.device": device})
    db.rows("""
        INSERT INTO shapes VALUES (-1, NULL), (-2, 'POLYGON EMPTY'),
          (-3, 'POLYGON((0 0, 9 9, 9 0, 0 9, 0 0))'), (-4, 'CIRCULARSTRING(50 50, 52 53, 55 50)'),
          (-5, 'GEOMETRYCOLLECTION(POINT(70 20), LINESTRING(71 20, 75 29))');
        INSERT INTO trips SELECT -id, ST_PointN(ST_ExteriorRing(geom), 2) FROM shapes WHERE id > 0;
        INSERT INTO trips VALUES (0, 'LINESTRING(3 3, 18 4)'), (0, 'POINT(1e30 -1e30)')""")
    for keep in (1, 4):
        assert_fused(db, nearest(DISTANCE, keep))


def test_another_srid_raises_postgiss_error(db):
    tables_make(db, f"ST_SetSRID({SHAPES['long lines']}, 4326)", trips=5)
    assert is_fused(db, nearest(DISTANCE))
    with pytest.raises(psycopg2.Error, match="mixed SRID"):
        db.rows(nearest(DISTANCE))


def test_workers_aggregate_what_is_not_fused(db):
    tables_make(db, SHAPES["polygons"])
    db.rows("""CREATE FUNCTION own(a int) RETURNS int STABLE PARALLEL RESTRICTED LANGUAGE plpgsql
                 AS 'BEGIN RETURN a; END'""")
    furthest = "max(ST_Distance(n.geom, t.geom))"
    with using(db, PARALLEL):
        for columns, rest, in_workers in [
            (furthest, "", True),
            (f"t.id % 7, {furthest}, avg(n.id)", "GROUP BY 1 HAVING count(*) > 9", True),
            (f"{furthest}, sum(own(n.id))", "", False),
            (f"generate_series(1, n.id % 3), {furthest}", "GROUP BY 1", False),
            ("generate_series(1, n.id % 3), count(*)", "GROUP BY 1", False),
        ]:
            query = nearest("id, geom", 2, columns, rest)
            assert_fused(db, query, aggregates=False)
            assert (node_types(db, query).count("Aggregate") == 2) == in_workers, query


def test_auto_takes_the_node_unless_it_would_measure_whole_lines(db):
    tables_make(db, SHAPES["long lines"], trips=20000)
    db.set({"gpugist.mode": "auto"})
    assert is_fused(db, nearest("id", 5))
    assert is_fused(db, nearest(f"id, {DISTANCE}"))
    assert not is_fused(db, nearest(f"id, round({DISTANCE})"))
