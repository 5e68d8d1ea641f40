"""What is particular to ltree, hstore and seg.  test_families.py has their ordinary searches."""

import psycopg2
import pytest

from fused import is_fused
from helpers import (
    NO_INDEX,
    assert_batched,
    assert_rows,
    assert_stock_rows,
    counts,
    stock_rows,
    using,
)
from kinds import KINDS, asks_create, kind_create

BY_NAME = {kind.name: kind for kind in KINDS}
PAIRS = "SELECT a.id, t.id FROM {} a JOIN {} t ON {}"


@pytest.fixture
def db(db):
    db.set({"enable_seqscan": "off", "enable_hashjoin": "off", "enable_mergejoin": "off"})
    return db


def tree_create(db, root, label, levels, children=3, index="k"):
    """A full tree, of which `label` names the node `n`, and a sample of it as `asks`."""
    db.rows(f"""
        CREATE TABLE tree AS WITH RECURSIVE t (id, k, level) AS (SELECT 1, '{root}'::ltree, 1
            UNION ALL SELECT n, k || ({label})::text, level + 1
            FROM t, generate_series(id * {children}, id * {children} + {children} - 1) n
            WHERE level < {levels}) SELECT id, k, id % 2 AS tag FROM t ORDER BY random();
        CREATE INDEX ON tree USING gist ({index});
        CREATE TABLE asks AS SELECT id, k AS path, tag FROM tree ORDER BY random() LIMIT 100;
        ANALYZE tree, asks""")


@pytest.mark.parametrize(
    ("root", "label", "levels", "children"),
    [
        ("", "n", 7, 3),
        ("org_example_warehouse.catalogue.products", "'category_' || n", 7, 3),
        ("a.b.c.d.e.f.g.h.i.j.k.l", "translate((n % 2)::text, '01', 'éÉ')", 11, 2),
        ("top", "md5(n::text)", 3, 30),
    ],
)
def test_kernels_decide_descent_whatever_the_labels(db, device, root, label, levels, children):
    db.set({"gpugist.device": device})
    tree_create(db, root, label, levels, children)
    for operator in ("<@", "@>", "="):
        found = assert_batched(db, PAIRS.format("asks", "tree", f"k {operator} a.path"))
        assert found["Exact Pairs"] == 0 < found["Kernel Pairs"], operator


def test_ranges_and_patterns_of_paths_meet_few_other_keys(db):
    tree_create(db, "org_example_warehouse.catalogue", "'category_' || n", 7)
    for test in (
        "k >= a.path AND k < a.path || 'z'",
        "k ~ (a.path::text || '.*{1}')::lquery",
        "k ~ ('*.category_' || a.id)::lquery",
        "k ? ARRAY[(a.path::text || '.*')::lquery, 'none.*']",
        "k @ ('catalogue & category_' || a.id)::ltxtquery",
    ):
        query = PAIRS.format("asks", "tree", test) + " WHERE nlevel(a.path) > 3"
        assert assert_batched(db, query)["Exact Pairs"] < 3 * len(db.rows(query)) + 800, test


def test_each_comparison_of_paths_by_itself(db, device):
    db.set({"gpugist.device": device})
    asks_create(db, 60)
    kind_create(db, BY_NAME["paths"], 300)
    for operator in ("<", "<=", ">=", ">"):
        found = assert_batched(db, PAIRS.format("asks", "paths", f"k {operator} a.path"), 0.1)
        assert found["Exact Pairs"] == 0


def test_ancestors_on_the_root_page_leave_the_column_wide_enough(db):
    """In a small tree, each root key may have a short path at one end."""
    asks_create(db, 60)
    for _ in range(40):
        kind_create(db, BY_NAME["paths"], 300)
        assert_batched(db, PAIRS.format("asks", "paths", "k <@ a.path"))
        db.rows("DROP TABLE paths")


def test_paths_that_are_longer_than_the_column_is_wide(db):
    """Each length around the column's width is both a key and an operand."""
    tree_create(db, "m", "n % 3", 7)
    db.rows("""
        INSERT INTO tree SELECT -n, ('m.1.' || repeat('x', n) || tail)::ltree
        FROM generate_series(1, 45) n, unnest('{"", .a, .b}'::text[]) tail;
        INSERT INTO tree VALUES (0, ('m.1' || repeat('.long_label', 40))::ltree);
        INSERT INTO asks SELECT id, k FROM tree WHERE id <= 0; ANALYZE tree, asks""")
    for test in ("k <@ a.path", "k @> a.path", "k = a.path", "k > a.path AND k < 'm.2'"):
        assert assert_batched(db, PAIRS.format("asks", "tree", test), 0.7)["Stock Probes"] > 0


@pytest.mark.parametrize(
    "index", ["tag, k", "k gist_ltree_ops (siglen = 4), tag", "id, tag, (-id), k"]
)
def test_paths_beside_other_columns(db, index):
    """The last index leaves no part for the signature, nor for a second test of its paths."""
    tree_create(db, "top", "n % 5", 7, index=index)
    for test in (
        "k @> (a.path || '1.2'::ltree) AND k > subpath(a.path, 0, -1)",
        "k ~ ('top.*.' || a.id % 5)::lquery AND k @> a.path",
        "k @ ((a.id % 5) || ' & top')::ltxtquery",
    ):
        beside = " AND t.tag = a.tag AND t.id > 2 AND -t.id < 0"
        assert_batched(db, PAIRS.format("asks", "tree", test + beside))


@pytest.mark.parametrize(
    "test",
    ["k ~ format('*.none%s{0,1}.%1$s', a.id % 3)::lquery", "k ~ format('*.É%s@', a.id)::lquery"],
)
def test_patterns_that_inner_pages_may_hide_go_to_the_stock_scan(db, test):
    tree_create(db, "top", "CASE WHEN n % 2 = 0 THEN 'é' || n ELSE (n % 3)::text END", 7)
    query = PAIRS.format("asks", "tree", test)
    assert_stock_rows(db, query)
    assert counts(db, query)["Stock Probes"] == 100


@pytest.mark.parametrize("name", ["paths", "forests"])
def test_an_array_of_patterns_raises_the_errors_of_ltree(db, name):
    asks_create(db, 20)
    kind_create(db, BY_NAME[name], 300)
    for array, error in (
        ("ARRAY[a.pattern, NULL]", psycopg2.errors.NullValueNotAllowed),
        ("ARRAY[ARRAY[a.pattern]]", psycopg2.errors.ArraySubscriptError),
    ):
        with pytest.raises(error):
            db.rows(PAIRS.format("asks", name, f"k ? {array} AND a.pattern IS NOT NULL"))


def test_operands_that_need_nothing(db):
    asks_create(db, 20)
    for name, tests in {
        "paths": ("k ~ left('*' || a.id, 1)::lquery", "k @ ('!' || a.id)::ltxtquery"),
        "forests": ("k <@ left(a.id::text, 0)::ltree",),
        "maps": ("k @> (a.map - a.map)", "k ?& ARRAY[nullif(a.label, '')]"),
    }.items():
        kind_create(db, BY_NAME[name], 200)
        for test in tests:
            assert_stock_rows(db, PAIRS.format("asks", name, test))


def test_every_operator_of_seg_in_a_scan_and_in_a_join_node(db, device):
    db.set({"gpugist.device": device})
    asks_create(db, 60)
    kind_create(db, BY_NAME["measures"], 300)
    db.rows("UPDATE asks SET span = '5(+-)-1' WHERE id = 7")
    for operator in ["<<", "&<", "&&", "&>", ">>", "=", "@>", "<@"]:
        query = PAIRS.format("asks", "measures", f"k {operator} a.span")
        assert assert_batched(db, query, 0.1)["Stock Probes"] == 1
        with using(db, {"gpugist.enable_join": "on", "enable_seqscan": "on"}):
            with using(db, {**NO_INDEX, "enable_bitmapscan": "off"}):
                expected = stock_rows(db, query)
            assert is_fused(db, query) or operator == "="
            assert_rows(db, query, expected)


def test_joins_without_an_index(db):
    """Patterns stay with PostgreSQL, as no signature of ltree's can be trusted for them."""
    asks_create(db, 60)
    db.set({"gpugist.enable_join": "on", "enable_seqscan": "on"})
    for name, tests in {
        "paths": ("k <@ a.path", "k @> a.path", "k <@ (a.path || repeat('x', a.id * 3))"),
        "maps": ("k @> a.map",),
        "measures": ("k && a.span",),
        "forests": (),
    }.items():
        kind_create(db, BY_NAME[name], 300)
        db.rows(f"DROP INDEX {name}_k")
        db.rows("INSERT INTO paths (k) SELECT path || repeat('x', id * 3) FROM asks")
        for query in (PAIRS.format("asks", name, test) for test in tests):
            assert is_fused(db, query), query
            assert_stock_rows(db, query)
    for name in ("paths", "forests"):
        query = PAIRS.format("asks", name, "k ~ format('*.none{0,1}.%s.*', a.x)::lquery")
        assert not is_fused(db, query)
        assert_stock_rows(db, query)
