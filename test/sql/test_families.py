"""Each adapter against its class's own functions, as the stock scan calls them, on every route."""

import pytest

from helpers import (
    DEVICE,
    DEVICES,
    FULL,
    SEED,
    assert_batched,
    assert_first_run_batched,
    assert_stock_rows,
    counts,
    forced,
    is_batched,
    server,
    traced,
    using,
)
from kinds import KINDS, WIDE_KINDS, asks_create, kind_create
from sanitized import sanitized_server


@pytest.fixture
def db(db):
    db.set({"enable_seqscan": "off", "enable_hashjoin": "off", "enable_mergejoin": "off"})
    asks_create(db)
    return db


def kind_named(name):
    return next(kind for kind in KINDS if kind.name == name)


def nearest(kind, distance, limit):
    return f"""SELECT a.id, ARRAY(SELECT ({distance})::{kind.shown} FROM {kind.name} t
               ORDER BY {distance} LIMIT {limit}) FROM asks a"""


@pytest.mark.parametrize("kind", WIDE_KINDS, ids=lambda kind: kind.name)
def test_every_operator_is_batched_on_every_route(db, kind):
    kind_create(db, kind)
    for device in ("cpu", *DEVICES):
        db.set({"gpugist.device": device})
        for test in kind.tests:
            stock_share = 0.7  # many ranges are empty, and many patterns have no plain trigram
            assert_batched(
                db,
                f"SELECT a.id, t.id FROM asks a JOIN {kind.name} t ON {test}",
                stock_share,
                test == "room = a.n",
            )
        for distance in kind.distances:
            assert_batched(db, nearest(kind, distance, 4), stock_share=0.2)


def test_64_bit_values_are_decided_by_the_kernels(db, device):
    db.set({"gpugist.device": device})
    kind_create(db, kind_named("serials"))
    found = assert_batched(
        db, "SELECT a.id, t.id FROM asks a JOIN serials t ON k @> a.big WHERE a.n > 3"
    )
    assert found["Exact Pairs"] == 0 < found["Kernel Pairs"]


def test_a_column_with_no_adapter_is_left_to_its_consistent_function(db):
    kind_create(db, kind_named("tenants"))
    query = "SELECT a.id, t.id FROM asks a JOIN tenants t ON k && a.g AND {} = a.tag{}"
    assert assert_batched(db, query.format("owner", "::text"), 0.1)["Kernel Pairs"] == 0
    assert assert_batched(db, query.format("room", ""), 0.1)["Exact Pairs"] == 0
    assert not is_batched(db, "SELECT FROM asks a JOIN tenants t ON owner = a.tag::text")


def test_empty_geometries_pass_containment_as_they_do_in_the_index(db, device):
    db.set({"gpugist.device": device, "enable_material": "off"})
    kind_create(db, kind_named("tenants"))
    db.rows("UPDATE tenants SET room = tag")
    query = (
        "SELECT a.id, t.id FROM asks a JOIN tenants t ON room = a.tag AND k ~ a.g WHERE a.id > 1"
    )
    assert_batched(db, query + " AND ST_IsEmpty(k)", 0.1)


def test_a_few_entries_to_order_end_with_the_null_ones(db):
    for name in ("moments", "places", "names", "tenants"):
        kind = kind_named(name)
        kind_create(db, kind, 60)
        db.rows(f"UPDATE {name} SET k = NULL WHERE id = 1")
        assert_batched(db, nearest(kind, kind.distances[0], 70), stock_share=1)


@pytest.mark.parametrize("threshold", [0, 0.2, 0.3, 0.30000001, 0.5, 0.7, 1])
def test_similarity_thresholds_are_read_when_the_query_runs(db, threshold):
    kind_create(db, kind_named("names"))
    db.rows(
        "PREPARE alike AS SELECT a.id, t.id FROM asks a JOIN names t ON k % a.name; EXECUTE alike"
    )
    db.set(
        {"pg_trgm.similarity_threshold": threshold, "pg_trgm.word_similarity_threshold": threshold}
    )
    assert_batched(db, "EXECUTE alike", stock_share=0.5)
    assert_batched(db, "SELECT a.id, t.id FROM asks a JOIN names t ON k %> a.name", stock_share=0.6)


def test_only_a_match_that_inner_pages_may_hide_goes_to_the_stock_scan(db, device):
    """Each probe has ten trigrams. Three tenths reach this threshold in float4, not in float8."""
    db.rows("""CREATE TABLE names AS SELECT id, CASE WHEN id > 3000 THEN 'uv stwxyz' ELSE 'ab' END
               AS k FROM generate_series(1, 3010) id;
               CREATE INDEX ON names USING gist (k gist_trgm_ops); ANALYZE names""")
    db.set({"pg_trgm.similarity_threshold": 0.30000001192092896, "gpugist.device": device})
    query = "SELECT id FROM unnest('{ab cdefgh, uv stwxyz, uv stwxyq}'::text[]) a, names WHERE "
    assert db.value("SELECT 'ab' % 'ab cdefgh'") and len(db.rows(query + "k % a")) < 3020
    assert assert_batched(db, query + "k % a", 0.5)["Stock Probes"] == 1
    for tests in ("k % a AND k %> left(a, 2)", "k %> left(a, 2) AND k % a"):
        assert_stock_rows(db, query + tests)


@pytest.mark.usefixtures("default_prices")
@pytest.mark.parametrize(
    "template",
    ["SELECT id FROM names WHERE k % '{}'", "SELECT k <-> '{}' FROM names ORDER BY 1 LIMIT 3"],
    ids=["threshold", "nearest"],
)
def test_auto_takes_a_lone_similarity_search(db, template):
    """Each has a server of its own: a batch that was held up would raise the next one's prices."""
    kind_create(db, kind_named("names"), 30000)
    db.rows("SELECT gpugist.prewarm('names_k'); SET gpugist.mode = auto")
    query = template.format(db.value("SELECT k FROM names WHERE length(k) > 7"))
    assert counts(db, query)["Stock Probes"] == 1, "the stock scan is measured first"
    assert_first_run_batched(db, query)


@pytest.mark.usefixtures("default_prices")
def test_auto_learns_what_the_stock_scan_of_a_lone_similarity_search_costs(db):
    kind_create(db, kind_named("names"), 30000)
    db.set({"gpugist.mode": "auto"})
    slices = traced(db, "SELECT count(*) FROM names WHERE k % 'similarity'", "slice")
    assert [event["args"]["route"] for event in slices] == ["stock"]


def reason(db, index):
    return db.value("SELECT reason FROM gpugist.indexes WHERE index_name = %s::regclass", index)


@pytest.mark.parametrize(
    ("name", "spoil"),
    [
        ("cubes", "INSERT INTO cubes (k) VALUES (cube(ARRAY[3, 'NaN', 0]::float8[]))"),
        ("measures", "INSERT INTO measures (k) VALUES ('5(+-)-1')"),
        ("doubles", "INSERT INTO doubles (k) VALUES ('NaN'), ('NaN')"),
        (
            "cubes",
            "UPDATE cubes SET k = cube(x); INSERT INTO cubes (k) SELECT cube100 FROM asks LIMIT 9",
        ),
    ],
)
def test_keys_that_cannot_be_imaged_go_to_the_stock_scan(db, device, name, spoil):
    kind = kind_named(name)
    kind_create(db, kind, 100 if name == "doubles" else 1500)
    db.set({"gpugist.device": device})
    assert reason(db, f"{name}_k") is None
    db.rows(spoil)
    query = f"SELECT a.id, t.id FROM asks a LEFT JOIN {name} t ON {kind.tests[0]}"
    assert_stock_rows(db, query)
    assert counts(db, query)["Stock Probes"] == 160 and "malformed" in reason(db, f"{name}_k")
    db.rows(f"TRUNCATE {name}")
    assert reason(db, f"{name}_k") is None


def test_a_damaged_key_goes_to_the_stock_scan():
    query = "SELECT w.id, n.id FROM windows w JOIN names n ON n.name % ('zzz' || w.id)"
    with server({"ignore_checksum_failure": "on"}, boxes=10, windows=50) as cluster:
        db = forced(cluster)
        db.rows("""CREATE EXTENSION pg_trgm; CREATE TABLE names AS SELECT id, 'zzz' || id AS
                   name FROM windows;
                   CREATE INDEX names_k ON names USING gist (name gist_trgm_ops)""")
        path = cluster.data / db.value("SELECT pg_relation_filepath('names_k')")
        cluster.stop()
        path.write_bytes(path.read_bytes().replace(b"\x01  z", b"\x09  z", 1))
        cluster.start()
        db = forced(cluster, settings={"enable_seqscan": "off"})
        assert_stock_rows(db, query)
        assert counts(db, query)["Stock Probes"] == 50 and "malformed" in reason(db, "names_k")


@pytest.mark.parametrize(
    ("name", "extension"),
    [("cubes", "cube"), ("names", "pg_trgm"), ("tagged", "intarray"), ("integers", "btree_gist")],
)
def test_an_unknown_version_goes_to_the_stock_scan(db, name, extension):
    kind = kind_named(name)
    kind_create(db, kind, 200)
    db.rows(f"BEGIN; UPDATE pg_extension SET extversion = '9.0' WHERE extname = '{extension}'")
    db.rows("CREATE FUNCTION changes_the_catalog() RETURNS int RETURN 1")
    assert reason(db, f"{name}_k") == f"version 9.0 of {extension} is not supported"
    assert not is_batched(db, f"SELECT FROM asks a JOIN {name} t ON {kind.tests[0]}")
    db.rows("ROLLBACK")


def test_wide_images_are_paged_like_any_other():
    small = {
        "gpugist.cache_size": "1MB",
        "gpugist.device_memory": "1MB",
        "work_mem": "256MB",
        "enable_seqscan": "off",
    }
    with server(small, boxes=10, windows=10, extensions=True) as cluster:
        db = forced(cluster, DEVICE)
        asks_create(db, 40)
        for name, rows in (("spans", 60000), ("vectors", 1500), ("names", 20000)):
            kind = kind_named(name)
            kind_create(db, kind, rows)
            queries = [
                f"SELECT a.id, count(*) FROM asks a JOIN {name} t ON {kind.tests[0]} GROUP BY 1"
            ]
            for query in queries + [nearest(kind, distance, 3) for distance in kind.distances[:1]]:
                assert_batched(db, query, 0.7)
                with using(db, {"gpugist.device": "cpu", "work_mem": "256kB"}):
                    assert_stock_rows(db, query)
        assert db.value("SELECT least(device_evictions, private_images) FROM gpugist.stats") > 0


@pytest.mark.pocl_host
def test_no_decoder_reads_past_its_key(folder):
    keys = 3_000_000 if FULL else 60_000
    with sanitized_server("fuzz.so", folder, True) as (cluster, library):
        db = cluster.connect()
        db.rows(
            """CREATE FUNCTION fuzz(regclass, int, int) RETURNS bigint LANGUAGE C AS %s,
               'gpugist_fuzz'""",
            library,
        )
        asks_create(db, 20)
        for kind in (kind for kind in KINDS if kind.name != "tenants"):
            kind_create(db, kind, 400)
            assert 0 < db.value("SELECT fuzz(%s, %s, %s)", f"{kind.name}_k", keys, SEED) < keys, (
                kind.name
            )
