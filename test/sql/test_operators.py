"""Each operator of each class, on seeded awkward values, gives the rows of the stock index scan."""

import psycopg2
import pytest

from helpers import assert_batched, assert_stock_rows, counts, is_batched

# On a grid, give or take about the tolerance, so that edges touch.
NUDGE = "(ARRAY[0, 0, 0, 5e-7, 1e-6, -1e-6, 1.1e-6, 3e-6])[1 + floor(random() * 8)]"
CORNERS = f"""
    SELECT id, {{origin}} + floor(random() * 25) + {NUDGE} AS x,
        floor(random() * 25) + {NUDGE} AS y,
           floor(random() * 4) + {NUDGE} AS w, floor(random() * 4) AS h
    FROM generate_series(1, {{count}}) id"""

VALUES = {
    "box": "box(point(x, y), point(x + w, y + h))",
    "point": "point(x, y)",
    "polygon": "format('(%s,%s,%s)', point(x, y), point(x + w, y), point(x, y + h))::polygon",
    "circle": "circle(point(x, y), h)",
    "geometry": """CASE id % 9 WHEN 0 THEN ST_Point(x, y)
        WHEN 1 THEN ST_MakeLine(ST_Point(x + w, y), ST_Point(x, y + h))
        WHEN 2 THEN ST_Multi(ST_MakePoint(x, y, 5))
        WHEN 3 THEN ST_Multi(ST_MakeLine(ST_MakePoint(x, y + h, 1, 2), ST_MakePoint(x + w, y,
            3, 4)))
        WHEN 4 THEN CASE WHEN id % 4 = 0 THEN 'POINT EMPTY' ELSE ST_MakePointM(x, y, 7) END
        ELSE ST_MakeEnvelope(x, y, x + 1 + h, y + 1 + h) END""",
}

CONDITIONS = [
    *(
        (kind, kind, f"k.v {op} p.v")
        for kind in ("box", "polygon", "circle")
        for op in ("&&", "@>", "<@", "~=")
    ),
    *(("point", kind, "k.v <@ p.v") for kind in ("box", "polygon", "circle")),
    ("point", "point", "k.v ~= p.v"),
    (
        "box",
        "box",
        "k.v && p.v AND k.v &< p.v AND k.v <@ '(20,99),(-9,-9)'::box + point(p.x - p.x % 50, 0)",
    ),
    ("polygon", "polygon", "k.v && p.v AND k.v &> p.v"),
    *(("geometry", "geometry", f"k.v {op} p.v") for op in ("&&", "~", "@", "~=")),
    *(
        ("geometry", "geometry", f"ST_{name}(k.v, p.v)")
        for name in ("Intersects", "Contains", "Within", "Covers")
    ),
    ("geometry", "geometry", "ST_DWithin(k.v, p.v, p.id % 3)"),
]


def make_pair(db, key_kind, probe_kind, origin=0):
    for name, kind, count in (("keys", key_kind, 3000), ("probes", probe_kind, 250)):
        corners = CORNERS.format(origin=origin, count=count)
        db.rows(f"""CREATE TABLE {name} AS SELECT id, floor(x + 1)::bigint AS x,
                    CASE WHEN id % 31 <> 0 THEN {VALUES[kind]} END AS v FROM ({corners}) s""")
    if key_kind == probe_kind:
        db.rows("INSERT INTO probes SELECT * FROM keys WHERE id <= 30")
    db.rows("CREATE INDEX ON keys USING gist (v); ANALYZE keys, probes; SET enable_seqscan = off")


@pytest.mark.parametrize("origin", [0, 70_000_000])
@pytest.mark.parametrize(("key_kind", "probe_kind", "condition"), CONDITIONS)
def test_operator(db, device, key_kind, probe_kind, condition, origin):
    make_pair(db, key_kind, probe_kind, origin)
    db.set({"gpugist.device": device})
    query = f"SELECT p.id, count(*), sum(k.id) FROM probes p JOIN keys k ON {condition} GROUP BY 1"
    assert_batched(db, query, stock_share=0.15)


@pytest.mark.parametrize("op", ["&&", "@>", "<@", "~="])
@pytest.mark.parametrize("nans_in_index", [False, True])
def test_nan_infinite_huge_and_tiny(db, device, op, nans_in_index):
    make_pair(db, "box", "box")
    db.rows("""CREATE TABLE odd AS
        WITH n (v) AS (SELECT unnest('{NaN,inf,-inf,0,-0,5,1e-50,-1e-50,1e39,-1e150}'::float8[]))
        SELECT -row_number() OVER () AS id, 0, box(point(a.v, b.v), point(c.v, 7)) AS v
        FROM n a, n b, n c""")
    db.rows("INSERT INTO probes SELECT * FROM odd")
    db.rows(
        "INSERT INTO keys SELECT * FROM odd WHERE v::text !~ 'NaN' OR (%s AND id = -1)",
        nans_in_index,
    )
    db.set({"gpugist.device": device})
    query = f"SELECT p.id, count(*), sum(k.id) FROM probes p JOIN keys k ON k.v {op} p.v GROUP BY 1"
    assert assert_batched(db, query, stock_share=0.8)["Stock Probes"] > 0


def test_most_pairs_are_decided_without_the_exact_key(db):
    found = counts(db, "SELECT FROM windows w JOIN boxes b ON b.b && w.b")
    assert found["Kernel Pairs"] > 100 * found["Exact Pairs"]


@pytest.mark.parametrize("storage", ["EXTERNAL", "EXTENDED", "MAIN"])
def test_toasted_values_on_both_sides(db, device, storage):
    db.rows(f"""
        CREATE TABLE shapes (id int, g geometry, p polygon);
        ALTER TABLE shapes ALTER g SET STORAGE {storage}, ALTER p SET STORAGE {storage};
        INSERT INTO shapes
        SELECT id, ST_Segmentize(ST_MakeEnvelope(id, id % 7, id + 3, id % 7 + 3), 0.015625),
               polygon(200, circle(point(id, id % 7), 2))
        FROM generate_series(1, 16) id;
        CREATE INDEX ON shapes USING gist (g); CREATE INDEX ON shapes USING gist (p);
        ANALYZE shapes; SET enable_seqscan = off""")
    db.set({"gpugist.device": device})
    for condition in ("ST_Intersects(a.g, b.g)", "a.p && b.p"):
        assert_batched(
            db, f"SELECT a.id, b.id, md5(b.g::text) FROM shapes a JOIN shapes b ON {condition}"
        )


@pytest.mark.parametrize(
    ("kind", "condition"),
    [
        ("geometry", "ST_Intersects(k.v, ST_SetSRID(p.v, 4326))"),
        ("geometry", "ST_DWithin(k.v, p.v, -0.1)"),
        ("circle", "k.v && circle(point(1.7e308, p.id), 1.7e308)"),
    ],
)
def test_errors_are_postgresql_s_own(db, kind, condition):
    make_pair(db, kind, kind)
    query = f"SELECT count(*) FROM probes p JOIN keys k ON {condition}"
    assert is_batched(db, query)
    codes = []
    for mode in ("off", "force"):
        db.set({"gpugist.mode": mode})
        with pytest.raises(psycopg2.Error) as raised:
            db.rows(query)
        codes.append((raised.value.pgcode, raised.value.diag.message_primary.split("(")[0]))
    assert codes[0] == codes[1]


def test_other_operators_stay_with_the_stock_scan(db):
    make_pair(db, "box", "box")
    query = "SELECT p.id, count(*) FROM probes p JOIN keys k ON k.v << p.v GROUP BY 1"
    assert not is_batched(db, query)
    assert_stock_rows(db, query)


def test_expression_and_partial_indexes(db, device):
    db.rows("""CREATE TABLE towns AS SELECT id, (b[0])[0] AS x, (b[0])[1] AS y FROM boxes;
               CREATE INDEX ON towns USING gist (point(x, y)) WHERE id % 2 = 0; ANALYZE towns""")
    db.set({"gpugist.device": device})
    assert_batched(
        db,
        """SELECT w.id, t.id FROM windows w
        JOIN towns t ON point(t.x, t.y) <@ circle(w.b[0], 9) WHERE t.id % 2 = 0""",
    )
