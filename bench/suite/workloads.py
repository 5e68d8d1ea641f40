"""Each workload joins probes `a` with entries `b`, and says how each engine would best do that.

Their plain columns are made once, in PostgreSQL, and every engine builds its own types from those.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace


@dataclass(frozen=True)
class Form:
    name: str
    query: str
    index: str = ""


@dataclass(frozen=True)
class Engine:
    a: str  # select lists over the plain columns
    b: str
    forms: tuple[Form, ...]


@dataclass(frozen=True)
class Workload:
    """In its SQL, {places} is {n} rows of id, x and y, even or near cities; {skew} is 1 or 4."""

    name: str
    a: str
    b: str
    probes: int
    entries: int
    postgres: Engine  # gpugist runs its first form
    peers: dict[str, Engine] = field(default_factory=dict)
    needs: tuple[str, ...] = ()  # tables of real data


# The shuffle has a query of its own, as a random() beside it would repeat its sort key.
PLACES = {
    "uniform": """SELECT id, random() * 360 - 180 AS x, random() * 180 - 90 AS y
                  FROM generate_series(1, {n}) id""",
    "skewed": """SELECT row_number() OVER ()::int AS id,
                        lon + random() - random() AS x, lat + random() - random() AS y
                 FROM (SELECT lon, lat
                       FROM cities, generate_series(0, {n} / (SELECT count(*) FROM cities))
                       ORDER BY random() LIMIT {n}) s""",
}
MILLION = 1_000_000
DIGEST = "SELECT count(*), sum(a.id::bigint + b.id) FROM "
JOIN = DIGEST + "a JOIN b ON "


def one(a: str, b: str, query: str, name: str = "") -> Engine:
    return Engine(a, b, (Form(name, query),))


def trees(query: str, tables: str = "b") -> tuple[Form, ...]:
    return tuple(
        Form(name, query, "".join(f"CREATE INDEX ON {t} USING {method} (g);" for t in tables))
        for name, method in (("GiST", "gist"), ("SP-GiST", "spgist"))
    )


def call(name: str) -> Engine:
    """Of a method in peer.py."""
    return one("", "", name)


# On a grid, so that float32 and float64 agree.  They shrink where they crowd.
BOXES = """SELECT id, x, y, x + floor(random() * side) AS x2, y + floor(random() * side) AS y2
           FROM (SELECT id, floor(x * 4e4) AS x, floor(y * 4e4) AS y,
                        1e7 / sqrt({n}) / {skew} AS side FROM ({places}) s) s"""
BOX, ENVELOPE = "box(point(x, y), point(x2, y2)) AS g", "ST_MakeEnvelope(x, y, x2, y2) AS g"
BOX_JOIN = Workload(
    "box join",
    BOXES,
    BOXES,
    MILLION,
    MILLION,
    Engine(BOX, BOX, trees(JOIN + "b.g && a.g")),
    {
        "SedonaDB": one(ENVELOPE, ENVELOPE, JOIN + "ST_Intersects(a.g, b.g)"),
        "DuckDB": one(ENVELOPE, ENVELOPE, JOIN + "ST_Intersects_Extent(a.g, b.g)"),
        "Shapely": call("overlaps"),
    },
)

POINT, TYPED_POINT = "ST_Point(x, y) AS g", "ST_Point(x, y, 4326)::geometry(Point, 4326) AS g"
POLYGON = "ST_GeomFromText(wkt) AS g"


def in_polygons(name: str, query: str, method: str) -> Workload:
    return Workload(
        name,
        "{places}",
        "SELECT id, ST_AsText(ST_MakeValid(geom), 17) AS wkt FROM countries",
        MILLION,
        0,
        Engine(TYPED_POINT, "ST_GeomFromText(wkt, 4326) AS g", trees(query, "ab")[:1]),
        {
            "SedonaDB": one(POINT, POLYGON, query),
            "DuckDB": one(POINT, POLYGON, query),
            "Shapely": call(method),
        },
        ("countries",),
    )


DISTANCE = 0.05
WITHIN = JOIN + f"ST_DWithin(b.g, a.g, {DISTANCE})"
DISTANCE_JOIN = Workload(
    "distance join",
    "{places}",
    "{places}",
    MILLION,
    MILLION,
    Engine(TYPED_POINT, TYPED_POINT, trees(WITHIN)),
    {
        "SedonaDB": one(POINT, POINT, WITHIN),
        "DuckDB": one(POINT, POINT, WITHIN),
        "Shapely": call(f"within {DISTANCE}"),
        "cKDTree": call(f"within {DISTANCE}"),
    },
)


def nearest(name: str, k: int) -> Workload:
    query = DIGEST + f"a, LATERAL (SELECT id FROM b ORDER BY b.g <-> a.g LIMIT {k}) b"
    peers = {
        "SedonaDB": one(POINT, POINT, JOIN + f"ST_KNN(a.g, b.g, {k}, false)"),
        "cKDTree": call(f"nearest {k}"),
        **({"Shapely": call("nearest")} if k == 1 else {}),
    }
    postgres = Engine("point(x, y) AS g", "point(x, y) AS g", trees(query))
    return Workload(name, "{places}", "{places}", MILLION // 2, MILLION, postgres, peers)


BETWEEN = JOIN + "a.ip BETWEEN b.lo AND b.hi"
LAST_BELOW = "a, LATERAL (SELECT id, hi FROM b WHERE lo <= ip ORDER BY lo DESC LIMIT 1) b"
# With skewed probes the planner would add a cache, and clear all of it for each row.
REWRITE = f"SET LOCAL enable_memoize = off; {DIGEST}{LAST_BELOW} WHERE ip <= hi"
AS_OF = "a ASOF JOIN b ON a.ip >= b.lo"
IP_RANGES = Workload(
    "IP ranges",
    "SELECT id, (random() ^ {skew} * 3.7e9)::bigint AS ip FROM generate_series(1, {n}) id",
    "SELECT row_number() OVER ()::int AS id, lo, hi FROM "
    "(SELECT * FROM ipv4_ranges ORDER BY random() LIMIT {n}) s",
    MILLION,
    400_000,
    Engine(
        "ip",
        "lo, hi, int8range(lo, hi, '[]') AS g",
        (
            *trees(JOIN + "b.g @> a.ip"),
            Form("B-tree rewrite", REWRITE, "CREATE INDEX ON b (lo)"),
        ),
    ),
    {
        "SedonaDB": one("ip", "lo, hi", BETWEEN),
        "DuckDB": Engine(
            "ip", "lo, hi", (Form("", BETWEEN), Form("ASOF", f"{DIGEST}{AS_OF} WHERE ip <= hi"))
        ),
    },
    ("ipv4_ranges",),
)

NAMES = Workload(
    "name matching",
    """SELECT id, overlay(names[1 + floor(random() ^ {skew} * cardinality(names))] PLACING 'e'
                          FROM 3) AS name
       FROM (SELECT array_agg(name ORDER BY random()) AS names FROM cities) s,
            generate_series(1, {n}) id""",
    "SELECT row_number() OVER ()::int AS id, name FROM "
    "(SELECT name FROM cities ORDER BY random() LIMIT {n}) s",
    1000,
    200_000,
    Engine(
        "name",
        "name",
        tuple(
            Form(name, JOIN + "b.name % a.name", f"CREATE INDEX ON b USING {how} (name {ops})")
            for name, how, ops in (
                ("GiST", "gist", "gist_trgm_ops"),
                ("GIN", "gin", "gin_trgm_ops"),
            )
        ),
    ),
)

# From a sphere around the mesh towards its middle: from all sides, or from one.
RAYS = Workload(
    "rays",
    """SELECT id, 20 * cos(turn) AS x, 8::float8 AS y, 20 * sin(turn) AS z
       FROM (SELECT id, random() ^ ({skew} * {skew}) * 2 * pi() AS turn
             FROM generate_series(1, {n}) id) s""",
    "SELECT row_number() OVER ()::int AS id, * FROM (SELECT * FROM mesh_koala LIMIT {n}) s",
    MILLION // 4,
    100_000,
    Engine(
        "ray(x, y, z, random() * 4 - 2 - x, random() * 5 - 1 - y, random() * 8 - 4 - z) AS g",
        "triangle(x1, y1, z1, x2, y2, z2, x3, y3, z3) AS g",
        trees(
            DIGEST + "a, LATERAL (SELECT id FROM b WHERE b.g ?# a.g ORDER BY b.g <-> a.g LIMIT 1) b"
        )[:1],
    ),
    needs=("mesh_koala",),
)

WORKLOADS = (
    BOX_JOIN,
    in_polygons("points in polygons", JOIN + "ST_Intersects(b.g, a.g)", "contains"),
    in_polygons(
        "counts by polygon",
        "SELECT b.id, count(*) FROM a JOIN b ON ST_Intersects(b.g, a.g) GROUP BY b.id",
        "counts",
    ),
    DISTANCE_JOIN,
    nearest("nearest", 1),
    nearest("five nearest", 5),
    IP_RANGES,
    NAMES,
    RAYS,
)


def scaled(workload: Workload, probes: float, entries: float) -> Workload:
    return replace(
        workload,
        probes=max(int(workload.probes * probes), 20),
        entries=int(workload.entries * entries),
    )
