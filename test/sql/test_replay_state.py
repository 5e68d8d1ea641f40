"""What a replay node keeps from row to row holds only as long as PostgreSQL's own state would."""

import socket
import struct

import pytest

from helpers import assert_batched, assert_stock_rows, is_batched, stat

GRID = """CREATE TABLE grid AS SELECT id, point(id % 100, id / 100) AS p
            FROM generate_series(0, 9999) id;
          CREATE INDEX ON grid USING gist (p); ANALYZE grid"""


def test_changed_parameters_reach_the_filter_of_an_array_scan(db):
    assert_batched(
        db,
        """SELECT o, (SELECT count(*) FROM boxes WHERE b && ANY (ARRAY(SELECT b FROM windows))
           AND id NOT IN (SELECT id FROM windows w WHERE w.id % 3 = o))
           FROM generate_series(0, 2) o""",
    )


@pytest.mark.parametrize(
    "search",
    [
        "count(*) FROM grid s WHERE s.p <@ circle(t.p, o.r)",
        "s.p <-> CASE WHEN o.r <> 2 THEN t.p END FROM grid s ORDER BY 1 LIMIT 1",
    ],
)
def test_a_batch_is_not_replayed_after_another_parameter_has_changed(db, search):
    db.rows(f"""{GRID};
        CREATE TABLE halves (k int, p point) PARTITION BY LIST (k);
        CREATE TABLE half_1 PARTITION OF halves FOR VALUES IN (1);
        CREATE TABLE half_2 PARTITION OF halves FOR VALUES IN (2);
        INSERT INTO halves SELECT k, point(50.5, 50) FROM generate_series(1, 2) k,
          generate_series(1, 200); ANALYZE halves""")
    assert_batched(
        db,
        f"""SELECT r, min(c), max(c) FROM (VALUES (1::float8), (2), (3)) o (r),
            LATERAL (SELECT (SELECT {search}) AS c FROM halves t LIMIT 350) x GROUP BY 1""",
        stock_share=0.5,
    )


def test_tableoid_outlasts_a_parent_that_stores_the_row(db):
    query = "SELECT * FROM grid WHERE p <@ box '(0,0),(70,70)' AND tableoid = 'grid'::regclass"
    db.rows(f"{GRID}; SET enable_bitmapscan = off")
    assert is_batched(db, query)
    db.rows(f"CREATE TABLE copied AS {query}")
    assert db.value("SELECT count(*) FROM copied") == 71 * 71


def test_probes_without_hits_still_get_their_null_keys(db):
    db.rows("""
        CREATE TABLE sparse AS SELECT id, id / 2 AS k,
          CASE WHEN id / 2 % 2 = 0 THEN point(id, id) END AS p FROM generate_series(0, 1999) id;
        CREATE INDEX ON sparse USING gist (k, p); ANALYZE sparse; SET enable_sort = off""")
    query = """SELECT count(n.id), count(n.d) FROM generate_series(0, 499) t, LATERAL
               (SELECT id, s.p <-> point(t, 0) AS d FROM sparse s WHERE s.k = t ORDER BY 2) n"""
    assert is_batched(db, query)
    assert_stock_rows(db, query)


class Wire:
    """A client for the messages Parse, Bind and Execute, which psycopg2 does not send."""

    def __init__(self, cluster):
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.connect(str(cluster.home / ".s.PGSQL.5432"))
        self.replies = self.socket.makefile("rb")
        self.send(b"", struct.pack("!i", 3 << 16) + b"user\0postgres\0\0")
        self.rows()

    def send(self, kind, body):
        self.socket.sendall(kind + struct.pack("!i", len(body) + 4) + body)

    def rows(self):
        """The first column of each row, up to ReadyForQuery."""
        rows = []
        while True:
            kind, length = struct.unpack("!ci", self.replies.read(5))
            body = self.replies.read(length - 4)
            assert kind != b"E", body
            if kind == b"D":
                rows.append(int(body[6 : 6 + struct.unpack("!i", body[2:6])[0]]))
            if kind == b"Z":
                return rows

    def query(self, sql):
        self.send(b"Q", sql.encode() + b"\0")
        return self.rows()

    def bind(self, sql):
        self.send(b"P", b"\0" + sql.encode() + b"\0\0\0")
        self.send(b"B", b"portal\0\0" + bytes(6))

    def fetch(self, count):
        self.send(b"E", b"portal\0" + struct.pack("!i", count))
        self.send(b"S", b"")
        return self.rows()

    def close(self):
        self.replies.close()
        self.socket.close()


WIDE = "p <@ box '(0,0),(70,70)'"
NEIGHBOURS = "(SELECT count(*) FROM boxes b WHERE b.b && box(t.p, t.p))"


@pytest.mark.parametrize("mode", ["auto", "force"])
@pytest.mark.parametrize(
    "query",
    [
        f"SELECT id FROM grid WHERE {WIDE}",
        f"SELECT id FROM split WHERE {WIDE}",
        f"SELECT p[0] + 100 * p[1] FROM grid WHERE {WIDE}",
        "SELECT id FROM grid WHERE p <@ ANY (ARRAY(SELECT b FROM boxes))",
        f"SELECT id, {NEIGHBOURS} FROM grid t",
        f"SELECT id, {NEIGHBOURS} FROM split t",
        f"SELECT id, {NEIGHBOURS} FROM (SELECT * FROM grid LIMIT 5000) t",
        f"SELECT id, {NEIGHBOURS} FROM (SELECT * FROM split LIMIT 5000) t",
    ],
)
def test_where_current_of_a_portal_that_bind_made(db, cluster, mode, query, request):
    db.rows(f"""{GRID}; CREATE TABLE split (LIKE grid INCLUDING ALL) PARTITION BY RANGE (id);
        CREATE TABLE low PARTITION OF split FOR VALUES FROM (0) TO (30);
        CREATE TABLE high PARTITION OF split DEFAULT; INSERT INTO split TABLE grid""")
    db.rows("VACUUM ANALYZE grid, split")
    table = "split" if "split" in query else "grid"
    wire = Wire(cluster)
    request.addfinalizer(wire.close)
    wire.query(f"SET search_path = test, public; SET gpugist.mode = {mode}")
    wire.query("SET enable_seqscan = off; BEGIN")
    before = stat(db, "probes")
    wire.bind(query)
    for count in (1, 20, 40):
        current = wire.fetch(count)[-1]
        assert wire.query(f"DELETE FROM {table} WHERE CURRENT OF portal RETURNING id") == [current]
    wire.query("CLOSE portal; ROLLBACK")
    if mode == "force" and "split LIMIT" not in query:
        assert stat(db, "probes") > before
