"""Plans and features that only later versions of PostgreSQL have."""

import os
import re
import subprocess

import psycopg2
import pytest

from helpers import JOIN, assert_batched, assert_stock_rows, counts, make_boxes, stock_rows

ABOUT = subprocess.check_output([os.environ.get("PG_CONFIG", "pg_config"), "--version"], text=True)
MAJOR = int(re.search(r"\d+", ABOUT)[0])


def since(cases):
    """Each case starts with the first version that has it."""
    return [case[1:] for case in cases if case[0] <= MAJOR]


def plan_text(session, query, options="VERBOSE"):
    return "\n".join(line for (line,) in session.rows(f"EXPLAIN ({options}) {query}"))


PAIRS = f"({JOIN}) p (w, b)"
NEAR = "(SELECT count(*) FROM boxes b WHERE b.b && w.b)"


@pytest.mark.parametrize(
    ("shows", "query"),
    since(
        [
            (15, "Full Join", f"SELECT * FROM {PAIRS} FULL JOIN few ON few.id = p.b"),
            (
                16,
                "Right Anti",
                f"SELECT * FROM few WHERE NOT EXISTS (SELECT FROM {PAIRS} WHERE p.b = few.id)",
            ),
            (
                18,
                "Right Semi",
                f"SELECT * FROM few WHERE EXISTS (SELECT FROM {PAIRS} WHERE p.b = few.id)",
            ),
            (15, "SetOp", f"{JOIN} INTERSECT ALL {JOIN} WHERE w.id % 2 = 0"),
            (
                15,
                "SubPlan",
                "SELECT id FROM windows w WHERE 1 IN (SELECT id % 3 FROM boxes WHERE b && w.b)",
            ),
            (15, "Key", f"SELECT {NEAR}, count(*) FROM windows w GROUP BY ROLLUP (1)"),
            (
                15,
                "Window",
                f"SELECT * FROM (SELECT w, rank() OVER (ORDER BY b) FROM {PAIRS}) s WHERE rank < 9",
            ),
            (
                17,
                "Table Function",
                f"SELECT n FROM {PAIRS}, JSON_TABLE(to_jsonb(b), '$' COLUMNS (n int PATH '$'))",
            ),
        ]
    ),
)
def test_what_the_planner_puts_above_a_batch(db, shows, query):
    db.rows("CREATE TABLE few AS SELECT generate_series(1, 200) AS id; ANALYZE few")
    db.rows("SET enable_mergejoin = off")
    assert shows in plan_text(db, query)
    assert_batched(db, query)


@pytest.mark.parametrize(
    "query",
    [
        f"SELECT {NEAR} + (SELECT max(id) FROM windows) FROM windows w",
        f"SELECT ARRAY(SELECT {NEAR} + (SELECT i) FROM windows w) FROM generate_series(1, 3) i",
        """SELECT (WITH c AS MATERIALIZED (SELECT i * 3000 AS n) SELECT ARRAY(
               SELECT (SELECT count(*) FROM boxes b, c WHERE b.b && w.b AND b.id < c.n)
               FROM windows w)) FROM generate_series(1, 3) i""",
        f"{JOIN} WHERE b.id > (SELECT min(id) FROM windows)",
        "SELECT id FROM boxes WHERE b && ANY (ARRAY(SELECT b FROM windows))",
    ],
)
def test_explain_can_name_every_parameter(db, query):
    """From 17 on, a server built with assertions stops at one that it cannot."""
    assert_batched(db, query)
    assert MAJOR < 17 or "$" not in plan_text(db, query)


def test_explain_blames_a_disabled_node_on_nothing_above_it(db):
    db.rows("SET enable_seqscan = off")
    nodes = db.plan_nodes(JOIN, "COSTS OFF")
    assert nodes[0]["Node Type"] == "Nested Loop" and not nodes[0].get("Disabled")


@pytest.mark.parametrize(
    ("statement",),
    since(
        [
            (15, "UPDATE lots l SET id = -l.id FROM windows w WHERE l.b && w.b RETURNING l.id"),
            (
                17,
                """MERGE INTO lots l USING windows w ON l.b && w.b AND l.id % 2000 = w.id
                   WHEN MATCHED THEN DELETE WHEN NOT MATCHED THEN INSERT VALUES (-w.id, w.b)
                   RETURNING merge_action(), l.id""",
            ),
            (
                18,
                """UPDATE lots l SET id = -l.id FROM windows w WHERE l.b && w.b
                   RETURNING old.id, new.id, (SELECT count(*) FROM boxes b WHERE b.b && old.b)""",
            ),
        ]
    ),
)
def test_returning(db, statement):
    make_boxes(db, "lots", 5000, 30)
    db.rows("SET enable_hashjoin = off; SET enable_mergejoin = off")
    results = []
    for run in (stock_rows, lambda db, sql: sorted(map(repr, db.rows(sql))), counts):
        db.rows("BEGIN")
        results.append(run(db, statement))
        db.rows("ROLLBACK")
    assert sorted(results[0].elements()) == results[1] != []
    assert results[2]["Probes"] > results[2]["Stock Probes"]


@pytest.mark.parametrize(
    ("locale",),
    since(
        [
            (15, "LOCALE 'C'"),
            (15, "LOCALE_PROVIDER icu ICU_LOCALE 'tr'"),
            (15, "LOCALE_PROVIDER icu ICU_LOCALE 'lt'"),
            (17, "LOCALE_PROVIDER builtin BUILTIN_LOCALE 'C.UTF-8'"),
            (18, "LOCALE_PROVIDER builtin BUILTIN_LOCALE 'PG_UNICODE_FAST'"),
        ]
    ),
)
def test_text_keys_under_each_locale_provider(cluster, db, locale):
    """From 18 on, pg_trgm folds case by the database's provider."""
    if "icu" in locale and not db.rows("SELECT FROM pg_collation WHERE collname = 'tr-x-icu'"):
        pytest.skip("this server was built without ICU")
    db.rows(f"CREATE DATABASE words TEMPLATE template0 {locale}")
    session = cluster.connect("words")
    try:
        session.rows("""
            CREATE EXTENSION gpugist; CREATE EXTENSION pg_trgm; CREATE EXTENSION btree_gist;
            CREATE TABLE words AS SELECT id, 'ka' || translate((id * 7919 % 100000)::text,
                '0123456789', U&'IJ\\0301\\0130\\0131\\03A3\\00DFi j') || 'ton' AS k
            FROM generate_series(1, 1000) id;
            CREATE INDEX ON words USING gist (k gist_trgm_ops);
            CREATE INDEX ON words USING gist (k); ANALYZE words;
            SET gpugist.mode = force; SET gpugist.device = cpu; SET enable_seqscan = off""")
        join = "SELECT a.id, b.id FROM words a JOIN words b ON {} WHERE a.id <= 60"
        for test in ("b.k % a.k", "b.k % upper(a.k)", "b.k %> a.k", "b.k ILIKE '%' || a.k"):
            assert_batched(session, join.format(test), stock_share=0.5)
        assert_stock_rows(session, join.format("b.k < a.k"))
    finally:
        session.close()
        db.rows("DROP DATABASE words (FORCE)")


def test_a_generic_plan_whose_partitions_are_pruned_at_the_start(db):
    """From 18 on, those may not be opened."""
    db.rows("""
        CREATE TABLE parts (id int, part int, b box) PARTITION BY LIST (part);
        CREATE TABLE part0 PARTITION OF parts FOR VALUES IN (0);
        CREATE TABLE part1 PARTITION OF parts FOR VALUES IN (1);
        INSERT INTO parts SELECT id, id % 2, b FROM boxes; CREATE INDEX ON parts USING gist (b);
        ANALYZE parts; SET plan_cache_mode = force_generic_plan""")
    query = "SELECT w.id, p.id FROM windows w JOIN parts p ON p.b && w.b WHERE part = {}"
    db.rows(f"PREPARE pruned (int) AS {query.format('$1')}")
    for part in (0, 1):
        assert "Subplans Removed: 1" in plan_text(db, f"EXECUTE pruned ({part})")
        assert counts(db, f"EXECUTE pruned ({part})")["Probes"] == 2000
        expected = stock_rows(db, query.format(part))
        assert sorted(map(repr, db.rows(f"EXECUTE pruned ({part})"))) == sorted(expected.elements())
    if MAJOR >= 16:
        assert "GpuGistReplay" in plan_text(db, query.format("$1"), "GENERIC_PLAN")


if MAJOR >= 18:

    def test_temporal_keys(db):
        db.rows("""
            CREATE TABLE prices (item int, during int4range,
                                 PRIMARY KEY (item, during WITHOUT OVERLAPS));
            INSERT INTO prices SELECT i / 10, int4range(i % 10 * 5, i % 10 * 5 + 5)
            FROM generate_series(0, 4999) i;
            CREATE TABLE sales AS SELECT i % 500 AS item, int4range(i % 37, i % 37 + 9) AS during
            FROM generate_series(1, 900) i;
            ALTER TABLE sales ADD FOREIGN KEY (item, PERIOD during) REFERENCES prices;
            ANALYZE prices, sales; SET enable_hashjoin = off; SET enable_mergejoin = off""")
        join = "SELECT * FROM sales s JOIN prices p ON p.item = s.item AND p.during {}"
        assert_batched(db, join.format("&& s.during"))
        assert_batched(db, join.format("= int4range(lower(s.during), lower(s.during) + 5)"))
        with pytest.raises(psycopg2.errors.ForeignKeyViolation):
            db.rows("INSERT INTO sales VALUES (1, '[45,55)')")

    def test_virtual_columns(db):
        db.rows("""
            CREATE TABLE spots (id int, twice int GENERATED ALWAYS AS (id * 2), b box,
                                around box GENERATED ALWAYS AS (box(circle(b[0], 2))));
            INSERT INTO spots (id, b) TABLE boxes; CREATE INDEX ON spots USING gist (b);
            ANALYZE spots""")
        assert_batched(
            db,
            """SELECT a.id, s.*, s::text FROM spots a
               LEFT JOIN spots s ON s.b && a.around AND s.twice % 3 = 0 WHERE a.id < 500""",
        )
