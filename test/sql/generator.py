"""Seeded queries over every shape and operator, whose rows do not depend on what SQL leaves open."""

from dataclasses import dataclass

ROWS = 1500
ASKS = 160


@dataclass
class Kind:
    """An indexed table. Its key is `k` in the tests and distances, which read the outer row `a`."""

    name: str
    key: str  # of x, y, w and h
    tests: tuple
    distances: tuple = ()
    column: str = "k"
    array: str = ""  # an operator and its operand, for ANY


# Valid geometries only: for others, PostGIS's answer depends on what it has prepared.
ENVELOPE = "ST_MakeEnvelope(x, y, x + w + 1, y + h + 1)"
GEOMETRY = f"""CASE id % 40 WHEN 0 THEN 'POINT EMPTY' WHEN 1 THEN ST_Boundary({ENVELOPE})
               WHEN 2 THEN ST_Buffer(ST_Point(x, y), w + 1, 40)
               ELSE CASE WHEN id % 2 = 0 THEN ST_Point(x, y) ELSE {ENVELOPE} END END"""
BOX = "box(point(x, y), point(x + w, y + h))"
CIRCLE = "circle(point(x, y), w)"
BOXLIKE = ("&&", "&&", "@>", "<@", "~=")

# The columns of the outer table.
OPERANDS = {
    "p": "point(x, y)",
    "b": BOX,
    "c": CIRCLE,
    "poly": "polygon(5, circle(point(x, y), w + 0.5))",
    "g": GEOMETRY,
}

KINDS = [
    Kind(
        "points",
        "point(x, y)",
        (
            "k <@ a.b",
            "k <@ a.c",
            "k <@ a.poly",
            "k ~= a.p",
            "k <@ circle(a.p, 9)",
            "k << a.p AND k <@ a.c",
        ),
        ("k <-> a.p", "k <-> point(a.x, 50)"),
        array="<@ b",
    ),
    Kind("boxes", BOX, tuple(f"k {op} a.b" for op in BOXLIKE), ("k <-> a.p",)),
    Kind("circles", CIRCLE, tuple(f"k {op} a.c" for op in BOXLIKE), ("k <-> a.p",), array="&& c"),
    Kind(
        "polygons",
        "polygon(5, circle(point(x, y), w + 0.5))",
        tuple(f"k {op} a.poly" for op in BOXLIKE),
        array="&& poly",
    ),
    Kind(
        "geometries",
        GEOMETRY,
        (
            *(f"k {op} a.g" for op in ("&&", "~", "@", "~=")),
            "ST_DWithin(k, a.g, 3)",
            "ST_Intersects(k, a.g)",
            "ST_Contains(a.g, k)",
            "k && ST_Expand(a.g, 40)",
            "k && a.g AND k && ST_MakeEnvelope(0, 0, 60, 60)",
        ),
        ("k <-> a.g", "k <#> a.g", "k <-> ST_Point(a.x, a.y)"),
        array="&& g",
    ),
]

# {A} is the outer table and {T} the inner; {P} tests, {F} filters and {D} measures; {K} is a count.
SEARCHES = [
    "SELECT a.id, t.id FROM {A} a JOIN {T} t ON {P} AND {F}",
    "SELECT a.id, t.id FROM {A} a LEFT JOIN {T} t ON {P} AND {F}",
    "SELECT a.id, count(*) FROM {A} a JOIN {T} t ON {P} GROUP BY 1",
    "SELECT a.id FROM {A} a WHERE EXISTS (SELECT FROM {T} t WHERE {P} AND {F})",
    "SELECT a.id FROM {A} a WHERE NOT EXISTS (SELECT FROM {T} t WHERE {P} AND {F})",
    "SELECT a.id FROM {A} a WHERE a.id % 3 = 0 OR EXISTS (SELECT FROM {T} t WHERE {P} AND {F})",
    "SELECT a.id, a.tag IN (SELECT tag FROM {T} t WHERE {P}) FROM {A} a",
    "SELECT a.id, (SELECT sum(t.id) FROM {T} t WHERE {P} AND {F}) FROM {A} a",
    "SELECT a.tag, sum((SELECT max(t.id) FROM {T} t WHERE {P})) FROM {A} a GROUP BY 1",
    "SELECT a.id, CASE WHEN a.tag < {K} THEN ARRAY(SELECT t.id FROM {T} t WHERE {P} ORDER BY 1) END FROM {A} a",
    "SELECT a.id, s.* FROM {A} a, LATERAL (SELECT count(*), min(t.id) FROM {T} t WHERE {P} AND {F}) s",
    "SELECT a.id, s.* FROM {A} a, LATERAL (SELECT t.id FROM {T} t WHERE {P} ORDER BY t.id LIMIT {K}) s",
    "SELECT a.id, count(*) FROM {A} a, LATERAL (SELECT FROM {T} t WHERE {P} AND {F} LIMIT {K}) s GROUP BY 1",
    "SELECT a.id, t.id FROM {A} a JOIN {T} t ON {P} AND t.part = a.part",
    "SELECT a.id, t.id, o.id FROM {A} a JOIN {T} t ON {P} AND t.id % 9 = 0 JOIN asks o ON o.id = t.id",
    "SELECT count(*) FROM (SELECT FROM {A} a JOIN {T} t ON {P} LIMIT 20 * {K}) s",
    "SELECT n, (SELECT count(*) FROM {A} a WHERE a.tag = n AND EXISTS (SELECT FROM {T} t WHERE {P})) FROM generate_series(0, 2) n",
    "UPDATE {T} t SET tag = t.tag + 1 FROM {A} a WHERE {P} AND {F} RETURNING t.id, t.tag",
    "DELETE FROM {A} a WHERE NOT EXISTS (SELECT FROM {T} t WHERE {P}) RETURNING a.id",
    "SELECT a.id, t.id FROM {A} a JOIN {T} t ON {P} AND {F} FOR UPDATE OF t",
]
NEAREST = [
    "SELECT a.id, s.* FROM {A} a, LATERAL (SELECT {R} FROM {T} t WHERE {F} ORDER BY {D} LIMIT {K}) s",
    "SELECT a.id, s.* FROM {A} a LEFT JOIN LATERAL (SELECT {R} FROM {T} t WHERE {P} ORDER BY {D} LIMIT {K}) s ON true",
    "SELECT a.id, ARRAY(SELECT {R} FROM {T} t WHERE {F} ORDER BY {D} OFFSET a.tag LIMIT a.id % 5) FROM {A} a",
    "SELECT a.id, (SELECT {R} FROM {T} t WHERE k IS NOT NULL ORDER BY {D} LIMIT 1) FROM {A} a",
    "SELECT a.id, s.* FROM {A} a, LATERAL (SELECT {R} FROM {T} t ORDER BY {D} FETCH FIRST {K} ROWS WITH TIES) s",
    "SELECT a.id, s.* FROM {A} a, LATERAL (SELECT t.id FROM {T} t WHERE {F} ORDER BY {D}, t.id LIMIT {K}) s WHERE a.id < 40",
    "SELECT a.id, s.* FROM {A} a, LATERAL (SELECT {R} FROM {T} t WHERE t.part = a.part ORDER BY {D} LIMIT {K}) s",
    "UPDATE {A} a SET x = (SELECT {R} FROM {T} t ORDER BY {D} OFFSET {K} LIMIT 1) RETURNING id, x",
]
ARRAY = "SELECT t.id FROM {T} t WHERE k {O} ANY (ARRAY(SELECT {C} FROM {A} a WHERE a.tag < {K}))"
FILTERS = ["true", "true", "t.id <> a.id", "t.tag = a.tag", "t.id % 50 = 0", "t.tag < 5"]


def scattered(count, columns, widest):
    """On a grid, so that ties are common; a third crowd into one corner; some values are NULL."""
    values = ", ".join(
        f"CASE WHEN random() > 0.03 THEN {value} END AS {name}" for name, value in columns.items()
    )
    return f"""
        SELECT id, id % 10 AS tag, id % 3 AS part, x, y, {values}
        FROM (SELECT id, floor(random() * side) AS x, floor(random() * side) AS y,
                     floor(random() ^ 3 * {widest}) AS w, floor(random() ^ 3 * {widest}) AS h
              FROM (SELECT id, CASE WHEN id % 3 = 0 THEN 12 ELSE 100 END AS side
                    FROM generate_series(1, {count}) id) s) s"""


def tables_create(session):
    def create(name, rows, column=None):
        session.rows(f"""
            CREATE TABLE {name} AS {rows};
            CREATE TABLE {name}_split (LIKE {name}) PARTITION BY LIST (part)""")
        for part in range(3):
            session.rows(
                f"CREATE TABLE {name}_{part} PARTITION OF {name}_split FOR VALUES IN ({part})"
            )
        session.rows(f"INSERT INTO {name}_split SELECT * FROM {name}")
        for table in (name, f"{name}_split"):
            if column:
                session.rows(
                    f"CREATE INDEX ON {table} USING gist ({column}); DELETE FROM {table} WHERE id % 7 = 0 AND id < 700"
                )
            session.rows(f"ANALYZE {table}" if table == name else f"VACUUM ANALYZE {table}")

    create("asks", scattered(ASKS, OPERANDS, 12))
    for kind in KINDS:
        create(kind.name, scattered(ROWS, {"k": kind.key}, 6), kind.column)


def query_make(rng):
    kind = rng.choice(KINDS)
    shapes = NEAREST if kind.distances and rng.random() < 0.45 else SEARCHES
    shape = ARRAY if kind.array and rng.random() < 0.05 else rng.choice(shapes)
    distance = rng.choice(kind.distances or ("",))
    operator, _, column = kind.array.partition(" ")
    return shape.format(
        A=rng.choice(["asks", "asks", "asks_split"]),
        T=kind.name + rng.choice(["", "", "_split"]),
        P=rng.choice(kind.tests),
        F=rng.choice(FILTERS),
        K=rng.choice([1, 1, 2, 5, 9, 40]),
        D=distance,
        R=f"({distance})::float4",
        O=operator,
        C=column,
    )


def settings_make(rng, devices):
    """For the planner, which both runs get; and for gpugist."""
    planner = {
        "enable_seqscan": "off",
        "enable_bitmapscan": rng.choice(["on", "off"]),
        "enable_indexonlyscan": rng.choice(["on", "off"]),
        "enable_hashagg": rng.choice(["on", "off"]),
        "enable_memoize": rng.choice(["on", "off"]),
        "work_mem": rng.choice(["64kB", "4MB", "4MB"]),
    }
    device = rng.choice(["cpu", "cpu", "auto", *devices])
    return planner, {
        "gpugist.mode": rng.choice(["force", "force", "force", "auto"]),
        "gpugist.device": device,
        "gpugist.batch_size": rng.choice([33, 100000, 100000] + [1, 4] * (device == "cpu")),
    }
