"""gpugist.why(): the statements that it takes, and its reasons for GiST scans."""

import psycopg2.errors
import pytest

from helpers import JOIN, PARALLEL, stat

EXISTS = "SELECT FROM windows w WHERE EXISTS (SELECT FROM boxes b WHERE b.b && w.b)"


def why(db, query):
    return db.rows(
        "SELECT index_name::text, alias, batched, reason, advice FROM gpugist.why(%s)", query
    )


def test_a_row_for_each_gist_scan(db):
    assert why(db, JOIN) == [("boxes_b", "b", True, None, None)]
    assert why(db, "SELECT * FROM pg_class WHERE oid = 1") == []
    rows = why(
        db,
        f"""SELECT ({EXISTS.replace("SELECT FROM w", "SELECT count(*) FROM w")}) FROM ({JOIN}
            AND random() * b.id < 2) s""",
    )
    assert sorted(row[2] for row in rows) == [False, True]


@pytest.mark.parametrize(
    ("settings", "query", "reason"),
    [
        ({"gpugist.mode": "off"}, JOIN, "is off"),
        ({}, JOIN.replace("&&", "&<") + " AND w.id < 0", "supported operator: (b.b &< w.b)"),
        (
            {},
            "SELECT FROM boxes ORDER BY b <-> point(1, 1), b <-> point(2, 2) LIMIT 3",
            "one supported distance",
        ),
        ({}, "SELECT FROM boxes ORDER BY b <-> point(1, 1) LIMIT 2000", "1023 rows"),
        ({}, JOIN + " OR b.b @> box(point(w.id, 1))", "combined with another: the BitmapOr node"),
        ({}, JOIN + " AND (SELECT b.id > 0)", "sub-select"),
        ({}, JOIN + " AND random() * b.id < 2", "volatile function: random()"),
        ({}, JOIN.replace("b.id", "b.xmin"), "tableoid: b.xmin"),
        ({"gpugist.mode": "auto"}, JOIN + " WHERE w.id = 1", "too few probes"),
        ({"gpugist.mode": "auto"}, "SELECT FROM boxes WHERE b && '1,1,2,2'", "lone scan"),
        ({}, JOIN + " WHERE random() * w.id < 9000", "lock rows early: random()"),
        ({}, JOIN + " WHERE 1 / w.id < 9 LIMIT 5", "not all outer rows"),
        ({}, JOIN + " + point(coalesce(w.id, (SELECT 1)), 1) LIMIT 5", "making its probe"),
        ({"default_transaction_isolation": "serializable"}, EXISTS, "serializable"),
        (
            {},
            "SELECT sum((SELECT count(*) FROM boxes b WHERE b.b && w.b)) OVER () FROM windows w",
            "cannot be read ahead: those of the WindowAgg node",
        ),
        (
            {
                **PARALLEL,
                "gpugist.mode": "auto",
                "enable_indexscan": "off",
                "min_parallel_index_scan_size": 0,
                "cpu_tuple_cost": 10,
            },
            "SELECT count(md5(id::text)) FROM boxes WHERE b && '1,1,2,2'",
            "parallel workers",
        ),
    ],
)
def test_each_reason(db, settings, query, reason):
    db.set({"enable_seqscan": "off", **settings})
    rows = why(db, query)
    assert rows and all(
        not batched and reason in said and advice for *_, batched, said, advice in rows
    ), rows


def test_an_unsupported_index_says_why(db):
    db.rows(
        """CREATE TABLE notes (q tsquery); CREATE INDEX
           ON notes USING gist (q); SET enable_seqscan = off"""
    )
    assert "operator class is not supported" in why(db, "SELECT FROM notes WHERE q @> 'a'")[0][3]


def test_it_runs_nothing(db):
    db.rows("CREATE TABLE seen (id int); CREATE SEQUENCE n")
    why(
        db,
        f"""WITH put AS (INSERT INTO seen SELECT nextval('n')
            FROM ({JOIN}) s) SELECT 1 / count(*) FROM seen""",
    )
    assert db.rows("SELECT is_called, (SELECT count(*) FROM seen) FROM n") == [(False, 0)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "exactly one"),
        ("SELECT 1; DROP TABLE boxes", "exactly one"),
        ("DROP TABLE boxes", "takes only"),
        ("EXPLAIN ANALYZE SELECT 1", "takes only"),
        ("CREATE TABLE made AS EXECUTE plan", "takes only"),
        ("REFRESH MATERIALIZED VIEW boxes", "not a materialized view"),
        ("REFRESH MATERIALIZED VIEW nothing", "does not exist"),
        ("SELECT nothing", "does not exist"),
        ("SELECT $1", "no parameter"),
        ("SELEC", "syntax error"),
    ],
)
def test_bad_text(db, text, message):
    with pytest.raises(psycopg2.Error, match=message):
        why(db, text)


HOLDERS = [
    "{}",
    "CREATE TABLE made (a, b) AS {}",
    "CREATE MATERIALIZED VIEW made (a, b) AS {}",
    "REFRESH MATERIALIZED VIEW stored",
    "DECLARE made CURSOR FOR {}",
    "SELECT a INTO made FROM ({}) s (a)",
]
STORED = f"CREATE MATERIALIZED VIEW stored (a, b) AS {JOIN} WITH NO DATA"


@pytest.mark.parametrize("holder", HOLDERS)
def test_a_statement_s_query_is_planned_with_the_caller_s_rights_and_not_run(db, holder):
    statement = holder.format(JOIN)
    db.rows(f"BEGIN; {STORED}")
    assert why(db, statement) == [("boxes_b", "b", True, None, None)]
    assert db.rows("""SELECT to_regclass('made'), relispopulated, EXISTS (TABLE pg_cursors)
                      FROM pg_class WHERE relname = 'stored'""") == [(None, False, False)]
    db.rows("""CREATE ROLE guest; GRANT USAGE ON SCHEMA test TO guest;
               GRANT SELECT ON windows, boxes, stored TO guest;
               ALTER TABLE boxes ENABLE ROW LEVEL SECURITY; SET ROLE guest""")
    assert why(db, statement) == []
    db.rows("RESET ROLE; REVOKE SELECT ON windows FROM guest; SET ROLE guest")
    with pytest.raises(psycopg2.errors.InsufficientPrivilege):
        why(db, statement)
    db.rows("ROLLBACK")


def test_a_cursor_is_planned_as_one(db):
    query = "SELECT id FROM boxes WHERE b && '0,0,100,100'"
    assert why(db, query)[0][2]
    assert "cursor" in why(db, f"DECLARE c CURSOR FOR {query}")[0][3]


@pytest.mark.parametrize(
    ("rest", "culprit"),
    [
        ("", None),
        (" + point(1 / w.id, 1)", None),
        (" + shift(w.id)", "shift()"),
        (" WHERE 1 / w.id < 9", "the operator /"),
        (" WHERE 1 / w.id < 9 ORDER BY b.id + w.id", None),
    ],
)
def test_a_cursor_s_verdict_is_what_fetching_does(db, rest, culprit):
    db.rows("""CREATE FUNCTION shift(id int) RETURNS point STABLE LANGUAGE plpgsql
               AS 'BEGIN RETURN point(id % 2, 0); END'""")
    declare = f"DECLARE c CURSOR FOR {JOIN}{rest}"
    ((_, _, batched, reason, _),) = why(db, declare)
    before = stat(db, "batches")
    db.rows(f"BEGIN; {declare}; FETCH 100 c; COMMIT")
    assert batched == (stat(db, "batches") > before) == (culprit is None)
    assert batched or reason.endswith(culprit)


def test_what_was_written_for_version_0_1_goes_on_working(db):
    db.rows(f"""BEGIN; DROP EXTENSION gpugist; CREATE EXTENSION gpugist VERSION '0.1';
                CREATE VIEW asked AS SELECT * FROM gpugist.why('{JOIN}');
                CREATE TABLE log AS TABLE asked""")
    db.rows(f"""ALTER EXTENSION gpugist UPDATE; INSERT INTO log TABLE asked;
                INSERT INTO log SELECT * FROM gpugist.why('{JOIN}')""")
    assert db.rows("TABLE log") == [("boxes_b", "b", True, None, None)] * 3
    db.rows("ROLLBACK")
