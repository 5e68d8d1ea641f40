"""A key stands in for its row only where that is sure to give PostgreSQL's answer."""

import psycopg2.errors
import pytest

from fused import assert_fused
from helpers import assert_batched, assert_stock_rows, counts

POINT = "ST_Point(12 + id % 100 * 0.0101, 45 + id / 100 * 0.0101, 4326)"
STALE = {
    "quantized": f"ST_QuantizeCoordinates(postgis_addbbox({POINT}), 2)",
    "wrapped": f"""CASE WHEN id % 1500 = 7 THEN ST_WrapX(postgis_addbbox({POINT}), 13.5, 0.3)
                   ELSE {POINT} END""",
}
SHAPES = """
    CREATE TABLE shapes AS SELECT id, centre, ST_Buffer(centre, 0.05 + id % 3 * 0.3) AS disc,
      ST_Expand(centre, 2) AS frame
    FROM (SELECT id, ST_Point(12.1 + id % 8 * 0.1, 45.1 + id / 8 * 0.1, 4326) AS centre
          FROM generate_series(0, 63) id) s"""


def points_make(db, value, rows=10000):
    db.rows(f"""CREATE TABLE points AS SELECT id, ({value})::geometry(Point, 4326) AS g
                FROM generate_series(0, {rows - 1}) id;
                CREATE INDEX ON points USING gist (g); {SHAPES}""")
    db.rows("VACUUM ANALYZE points, shapes")


@pytest.mark.parametrize("columns", ["count(*)", "sum(p.id)"])
@pytest.mark.parametrize("stale", STALE)
def test_points_with_stale_boxes(db, device, stale, columns):
    points_make(db, STALE[stale])
    db.set({"gpugist.device": device})
    for test in (
        "ST_DWithin(s.centre, p.g, 0.05)",
        "ST_Intersects(s.disc, p.g)",
        "p.g && s.frame AND _ST_DWithin(s.disc, p.g, 0.01)",
    ):
        # The first run has the leaves checked, and the second trusts those that passed.
        assert_batched(
            db, f"SELECT s.id, {columns} FROM shapes s JOIN points p ON {test} GROUP BY 1"
        )
        assert_batched(
            db, f"SELECT s.id, {columns} FROM shapes s JOIN points p ON {test} GROUP BY 1"
        )


@pytest.mark.parametrize("stale", STALE)
def test_the_join_node_finds_a_stale_point_only_where_the_index_does(db, device, stale):
    points_make(db, STALE[stale])
    db.set({"gpugist.device": device, "gpugist.enable_join": "on"})
    for test in (
        "ST_DWithin(s.centre, p.g, 0.35)",
        "ST_DWithin(p.g, ST_Translate(s.centre, 0.01, 0), 0.05)",
        "ST_Covers(s.disc, p.g)",
        "p.g && s.disc AND _ST_Intersects(s.disc, p.g)",
    ):
        assert_fused(db, f"SELECT s.id, count(*) FROM shapes s JOIN points p ON {test} GROUP BY 1")


def test_keys_are_checked_once_that_pays_and_again_after_a_change(db, cluster):
    points_make(db, POINT)
    query = "SELECT count(*) FROM shapes s JOIN points p ON ST_Intersects(s.disc, p.g)"
    assert counts(db, f"{query} AND s.id = 0")["Heap Fetches Skipped"] == 0
    counts(db, query)
    other = cluster.connect()
    other.set({"search_path": "test, public", "gpugist.mode": "force", "gpugist.device": "cpu"})
    assert counts(other, query)["Heap Fetches Skipped"] > 0.9 * db.value(query)
    other.close()
    db.rows(
        f"INSERT INTO points SELECT id, {STALE['wrapped']} FROM generate_series(7, 9999, 1500) id"
    )
    db.rows("VACUUM points")
    for _ in range(2):
        assert_batched(db, query)


@pytest.mark.parametrize("function", ["_ST_Intersects", "_ST_Covers", "_ST_Contains"])
@pytest.mark.parametrize("indexed", ["points", "shapes"])
def test_polygons_with_stale_boxes(db, function, indexed):
    points_make(db, POINT, 3000)
    db.rows("""UPDATE shapes SET disc = ST_WrapX(postgis_addbbox(disc), 20, 0.2) WHERE id % 2 = 0;
               UPDATE shapes SET disc = ST_QuantizeCoordinates(disc, 1) WHERE id % 4 = 1;
               CREATE INDEX ON shapes USING gist (frame); SET enable_seqscan = off""")
    if indexed == "shapes":
        db.rows("DROP INDEX points_g_idx")
    else:
        db.rows("DROP INDEX shapes_frame_idx; SELECT gpugist.prewarm('points')")
    assert_batched(
        db,
        f"SELECT s.id, count(*) FROM shapes s JOIN points p ON p.g && s.frame "
        f"AND {function}(s.disc, p.g) GROUP BY 1",
    )


def test_a_window_that_was_rounded_outward_decides_nothing_at_its_edge(db, device):
    db.rows("""
        CREATE TABLE dots AS SELECT id, point(100.1 + id % 50 + 1e-7, 100 + id / 50) AS p
          FROM generate_series(0, 2499) id;
        CREATE INDEX ON dots USING gist (p);
        CREATE TABLE frames AS SELECT
          box(point(100.1 + i, 100 + i), point(102.1 + i, 102 + i)) AS b,
          circle(point(101 + i, 101 + i), 5) AS c, polygon(circle(point(101 + i, 101 + i), 5)) AS g
          FROM generate_series(0, 45) i""")
    db.rows("VACUUM ANALYZE dots, frames")
    db.set({"gpugist.device": device})
    for columns in ("count(*)", "sum(d.id)"):
        for test in ("pt_contained_circle(d.p, f.c)", "pt_contained_poly(d.p, f.g)"):
            assert_batched(
                db, f"SELECT {columns} FROM frames f JOIN dots d ON d.p <@ f.b AND {test}"
            )


@pytest.mark.parametrize("operator", ["~", "~=", "@", "&&"])
def test_blocks_are_counted_only_under_operators_that_allow_it(db, device, operator):
    db.rows("""
        CREATE TABLE square AS SELECT ST_Point(i % 4, i / 4, 4326)::geometry(Point, 4326) AS g
          FROM generate_series(0, 15) i;
        CREATE INDEX ON square USING gist (g);
        CREATE TABLE frames AS SELECT ST_MakeEnvelope(0, 0, 3, 3, 4326) AS frame,
          ST_MakeEnvelope(-5, -5, 9, 9, 4326) AS around FROM generate_series(1, 50)""")
    db.rows("VACUUM ANALYZE square, frames")
    db.rows("SELECT gpugist.prewarm('square'); SET enable_seqscan = off")
    db.set({"gpugist.device": device})
    assert_batched(
        db,
        f"SELECT count(*) FROM frames f JOIN square s ON s.g {operator} f.frame "
        "AND _ST_Intersects(f.around, s.g)",
    )


NEAREST = """SELECT l.id, n.d FROM landers l,
             LATERAL (SELECT r.g <-> l.g AS d FROM rilles r ORDER BY 1 LIMIT 1) n"""


def rilles_make(db, srid):
    db.rows(f"""
        CREATE TABLE rilles AS SELECT ST_SetSRID(ST_MakeLine(ST_Point(x, y),
            ST_Point(x + random() * 9, y + random() * 9)), {srid})::geography AS g
          FROM (SELECT random() * 300 - 150 AS x, random() * 140 - 70 AS y
                FROM generate_series(1, 500)) s;
        CREATE INDEX ON rilles USING gist (g);
        CREATE TABLE landers AS SELECT id,
            ST_Point(random() * 300 - 150, random() * 140 - 70, {srid})::geography AS g
          FROM generate_series(1, 100) id; ANALYZE rilles, landers""")


def test_nearest_on_the_moon_is_left_to_the_stock_scan(db):
    rilles_make(db, 104903)
    with pytest.raises(psycopg2.errors.InternalError, match="wrong order"):
        db.rows(NEAREST)


def test_nearest_on_another_ellipsoid_of_the_earth_is_batched(db):
    rilles_make(db, 4269)
    assert_batched(db, NEAREST)


def test_a_distance_below_its_key_s_bound_gives_no_wrong_neighbour(db):
    points_make(db, f"ST_WrapX(postgis_addbbox({POINT}), 20, 0.5)", 2000)
    query = """SELECT s.id, n.d FROM shapes s, LATERAL (SELECT p.g <-> ST_Translate(s.centre, 5, 0)
               AS d FROM points p ORDER BY 1 LIMIT 1) n"""
    with pytest.raises(psycopg2.errors.InternalError, match="wrong order"):
        db.rows(query)
    db.rows("UPDATE points SET g = postgis_dropbbox(g)")
    assert_stock_rows(db, query)
