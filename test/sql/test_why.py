"""gpugist.why(), and that the manual's examples of what is batched are true."""

import re

import psycopg2.errors
import pytest

from helpers import JOIN, PARALLEL, PROJECT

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
        ({}, JOIN.replace("&&", "&<") + " AND w.id < 0", "supported operator"),
        (
            {},
            "SELECT FROM boxes ORDER BY b <-> point(1, 1), b <-> point(2, 2) LIMIT 3",
            "one supported distance",
        ),
        ({}, "SELECT FROM boxes ORDER BY b <-> point(1, 1) LIMIT 2000", "1023 rows"),
        ({}, JOIN + " OR b.b @> box(point(w.id, 1))", "combined"),
        ({}, JOIN + " AND (SELECT b.id > 0)", "sub-select"),
        ({}, JOIN + " AND random() * b.id < 2", "volatile"),
        ({}, JOIN.replace("b.id", "b.xmin"), "system column"),
        ({"gpugist.mode": "auto"}, JOIN + " WHERE w.id = 1", "too few probes"),
        ({"gpugist.mode": "auto"}, "SELECT FROM boxes WHERE b && '1,1,2,2'", "lone scan"),
        ({}, JOIN + " WHERE random() * w.id < 9000", "volatile function or lock"),
        ({}, JOIN + " WHERE 1 / w.id < 9 LIMIT 5", "not all outer rows"),
        ({}, JOIN + " + point(1, 1) LIMIT 5", "making its probe"),
        ({"default_transaction_isolation": "serializable"}, EXISTS, "serializable"),
        (
            {},
            "SELECT sum((SELECT count(*) FROM boxes b WHERE b.b && w.b)) OVER () FROM windows w",
            "cannot be read ahead",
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
        ("SELECT 1 INTO made", "SELECT INTO"),
        ("SELECT nothing", "does not exist"),
        ("SELECT $1", "no parameter"),
        ("SELEC", "syntax error"),
    ],
)
def test_bad_text(db, text, message):
    with pytest.raises(psycopg2.Error, match=message):
        why(db, text)


def test_it_has_the_caller_s_rights(db):
    db.rows("BEGIN; CREATE ROLE guest; GRANT SELECT ON windows TO guest; SET ROLE guest")
    assert why(db, "SELECT * FROM windows") == []
    with pytest.raises(psycopg2.errors.InsufficientPrivilege):
        why(db, JOIN)
    db.rows("ROLLBACK")


def test_the_manual_s_examples(db):
    db.rows("""
        CREATE TABLE sites AS SELECT id, b[0]::geometry AS geom, 0 AS visits FROM boxes;
        CREATE TABLE stops AS SELECT id, id % 4 AS day, b[0]::geometry AS geom FROM windows;
        CREATE TABLE pings (LIKE stops) PARTITION BY HASH (day);
        CREATE TABLE pings_0 PARTITION OF pings FOR VALUES WITH (MODULUS 1, REMAINDER 0);
        INSERT INTO pings SELECT * FROM stops;
        CREATE INDEX ON sites USING gist (geom); CREATE INDEX ON pings USING gist (geom); ANALYZE;
        SET gpugist.mode = auto; SET enable_seqscan = off""")
    blocks = re.findall(r"```sql\n(.*?)```", (PROJECT / "docs/queries.md").read_text(), re.S)
    for block, batched in zip(
        [b for b in blocks if b.startswith("--")], (True, False), strict=True
    ):
        for query in block.split(";\n")[:-1]:
            assert {row[2] for row in why(db, query)} == {batched}, query
