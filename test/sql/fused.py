"""What the tests of the join node share."""

from collections import Counter

from helpers import assert_stock_rows

# Zones overlap, and leave gaps.  Some have enough vertices for a cell map.
TABLES = """
    CREATE TABLE zones AS SELECT id, 'zone ' || id % 7 AS name, nullif(id % 5, 0) AS rank,
      CASE WHEN id % 41 > 0 THEN ST_Buffer(ST_Point(random() * 100, random() * 100),
                                           2 + random() * 6, 1 + id % 4 * 3) END AS geom
      FROM generate_series(1, 150) id;
    CREATE TABLE trips AS SELECT id, nullif((random() * 4)::int, 0)::int2 AS kind,
      ((random() - 0.4) * 9e18)::int8 AS serial, ((random() - 0.3) * 80)::numeric(8, 2) AS fare,
      CASE WHEN id % 9 > 0 THEN round((random() * 80)::numeric, id % 4) END AS tip,
      timestamptz '2026-01-01' + id % 300 * interval '25 hours' AS began,
      date '2026-01-01' + id % 50 AS day, time '08:00' + id % 500 * interval '1 min' AS clock,
      id % 90 * interval '47 min' AS length, (id % 64 - 20) / 4.0::float8 AS km,
      (id % 16 / 2.0)::float4 AS weight, id % 3 = 0 AS paid,
      nullif('zone ' || id % 9, 'zone 8') AS fleet,
      CASE WHEN id % 50 > 0 THEN ST_Point(random() * 110, random() * 110) END AS geom
      FROM generate_series(1, {trips}) id;
    CREATE INDEX ON zones USING gist (geom)"""
SUMMED = "SELECT count(*), sum(b.id) FROM windows w JOIN boxes b ON b.b && w.b"
FUSING = {"gpugist.enable_join": "on"}
MEETS = "ST_Intersects(z.geom, t.geom)"


def tables_make(db, trips=6000, vacuums=True):
    db.set({"gpugist.enable_join": "on"})
    db.rows(TABLES.format(trips=trips))
    db.rows("VACUUM ANALYZE zones, trips" if vacuums else "ANALYZE zones, trips")


def join_nodes(session, query, options="ANALYZE, TIMING OFF"):
    nodes = session.plan_nodes(query, options)
    return [node for node in nodes if node.get("Custom Plan Provider") == "GpuGistJoin"]


def is_fused(session, query):
    return bool(join_nodes(session, query, "COSTS OFF"))


def assert_fused(session, query, aggregates=None, may_be_empty=False):
    """The rows are PostgreSQL's, from one join node on the chosen device.  Returns that node."""
    assert_stock_rows(session, query, may_be_empty)
    (node,) = join_nodes(session, query)
    on_device = session.value("SHOW gpugist.device") not in ("cpu", "auto")
    assert node["Probes"] > 0 or may_be_empty, query
    assert node["Device Probes"] == node["Probes"] * on_device and node["Fallbacks"] == 0, query
    assert aggregates in (None, node["Fused Aggregates"]), query
    return Counter(node)
