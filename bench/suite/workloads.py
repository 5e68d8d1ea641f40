"""Each workload joins probes `a` with entries `b`, and says how each engine would best do that.

Their plain columns are made once, in PostgreSQL, and every engine builds its own types from those.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace


@dataclass(frozen=True)
class Form:
    """Of a peer's forms with one name, which are its join orders, the quickest counts."""

    name: str
    query: str
    index: str = ""  # PostgreSQL's CREATE INDEX, or the side that a peer builds its tree on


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
    answer: str = "pairs"  # a key of ANSWERS, for the peers that take no SQL
    unindexed: str = (
        ""  # gpugist runs this with no index, and every other time includes one's build
    )
    stock: bool = True  # whether the stock scan can be waited for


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
ANSWERS = {
    "pairs": "SELECT count(*), sum(a.id::bigint + b.id) FROM {join}",
    "counts": "SELECT b.id, count(*) FROM {join} GROUP BY b.id",
    "sums": "SELECT b.id, sum(a.id) FROM {join} GROUP BY b.id",
    "areas": "SELECT count(*), round(sum(ST_Area(ST_Intersection(a.g, b.g))) * 1e3) FROM {join}",
    "distances": "SELECT count(*), round(sum(ST_Distance(a.g, b.g)) * 1e3) FROM {join}",
}
DIGEST = ANSWERS["pairs"].format(join="")
JOIN = DIGEST + "a JOIN b ON "


def trees(query: str, tables: str = "b") -> tuple[Form, ...]:
    return tuple(
        Form(name, query, "".join(f"CREATE INDEX ON {t} USING {method} (g);" for t in tables))
        for name, method in (("GiST", "gist"), ("SP-GiST", "spgist"))
    )


def orders(answer: str, test: str, *joins: str) -> tuple[Form, ...]:
    """In the test, {0} and {1} are the tables in the order of the join."""
    queries = (f"{join[0]} JOIN {join[1]} ON {test.format(*join)}" for join in joins)
    return tuple(Form("", ANSWERS[answer].format(join=query)) for query in queries)


def call(method: str, *sides: str) -> Engine:
    """Of a method in peer.py, with its tree on each of those sides."""
    return Engine("", "", tuple(Form("", method, side) for side in sides))


@dataclass(frozen=True)
class Layer:
    rows: str
    geometry: str  # an expression of the plain columns, which every SQL engine has
    type: str
    needs: tuple[str, ...] = ()

    @property
    def peer(self) -> str:
        return f"{self.geometry} AS g"

    @property
    def postgis(self) -> str:
        return f"ST_SetSRID({self.geometry}, 4326)::geometry({self.type}, 4326) AS g"


def shapes(source: str, type: str, *needs: str) -> Layer:
    rows = f"SELECT id, ST_AsText(geom, 17) AS wkt FROM {source}"
    return Layer(rows, "ST_GeomFromText(wkt)", type, needs)


POINTS = Layer("{places}", "ST_Point(x, y)", "Point")
# They shrink where they crowd.
BOXES = Layer(
    """SELECT id, x, y, x + random() * side AS x2, y + random() * side AS y2
       FROM (SELECT *, 250 / sqrt({n}) / {skew} AS side FROM ({places}) s) s""",
    "ST_MakeEnvelope(x, y, x2, y2)",
    "Polygon",
)
BUILDINGS = shapes(
    """(SELECT id, ST_Buffer(ST_Point(x, y), (25 + random() * 75) / sqrt({n}) / {skew}, 2) AS geom
        FROM ({places}) s) s""",
    "Polygon",
)
# They tile the box around the cities, with 12 edges to a wavy side.
DISTRICTS = shapes(
    """(SELECT id, (SELECT ST_MakePolygon(ST_MakeLine(ST_Point(
            west + width / side / 12 * (x + 0.3 * sin(1.7 * x + 2.3 * y)),
            south + height / side / 12 * (y + 0.3 * cos(2.9 * x + 1.3 * y))) ORDER BY path))
          FROM ST_DumpPoints(ST_Segmentize(ST_MakeEnvelope(0, 0, 12, 12), 1)) corner,
            round(ST_X(corner.geom) + id % side * 12) x, round(ST_Y(corner.geom) + id / side * 12) y
        ) AS geom
        FROM (SELECT min(lon) AS west, max(lon) - min(lon) AS width, min(lat) AS south,
                     max(lat) - min(lat) AS height, ceil(sqrt({n}))::int AS side FROM cities) box,
          generate_series(0, {n} - 1) id) s""",
    "Polygon",
)
COUNTRIES = shapes(
    "(SELECT id, ST_CollectionExtract(ST_MakeValid(geom), 3) AS geom FROM countries) s",
    "Geometry",
    "countries",
)
RIVERS = shapes("rivers", "Geometry", "rivers")


def spatial(
    name: str,
    a: tuple[Layer, int],
    b: tuple[Layer, int],
    answer: str = "pairs",
    predicate: str = "intersects",
    distance: float = 0,
) -> Workload:
    """Every engine has the same geometries and the same predicate, which is symmetric.

    Each peer first tries the order that is usually its better one, which bounds the wait for the
    other.  SedonaDB builds its tree on the left table, and DuckDB on the right.
    """
    (left, probes), (right, entries) = a, b
    test = f"ST_{predicate}({{0}}.g, {{1}}.g{f', {distance}' if distance else ''})"
    method = f"{predicate} {distance or ''}"
    peers = {
        "SedonaDB": Engine(left.peer, right.peer, orders(answer, test, "ba", "ab")),
        "DuckDB": Engine(left.peer, right.peer, orders(answer, test, "ab", "ba")),
        "Shapely": call(method, "a", "b"),
        **({"cKDTree": call(method, "b")} if left == right == POINTS else {}),
    }
    (form,) = orders(answer, test, "ba")
    postgres = Engine(left.postgis, right.postgis, trees(form.query, "ab"))
    return Workload(
        name, left.rows, right.rows, probes, entries, postgres, peers, right.needs, answer
    )


def unindexed(name: str, probes: int, entries: int) -> Workload:
    """The stock plan would compare all pairs, so it is given an index on the polygons."""
    workload = spatial(name, (POINTS, probes), (DISTRICTS, entries), "counts")
    query = workload.postgres.forms[0].query
    postgres = replace(workload.postgres, forms=trees(query)[:1])
    return replace(workload, postgres=postgres, unindexed=query, stock=probes <= MILLION)


def nearest(name: str, probes: int, b: tuple[Layer, int], k: int) -> Workload:
    """Lines that meet are often equally near, so only their distance is asked for."""
    layer, entries = b
    answer = "pairs" if layer == POINTS else "distances"
    lateral = f"a, LATERAL (SELECT id, g FROM b ORDER BY b.g <-> a.g LIMIT {k}) b"
    knn = orders(answer, f"ST_KNN(a.g, b.g, {k}, false)", "ab")
    peers = {
        "SedonaDB": Engine(POINTS.peer, layer.peer, knn),
        **({"Shapely": call("nearest", "b")} if k == 1 else {}),
        **({"cKDTree": call(f"nearest {k}", "b")} if layer == POINTS else {}),
    }
    forms = trees(ANSWERS[answer].format(join=lateral))[:1]
    postgres = Engine(POINTS.postgis, layer.postgis, forms)
    return Workload(
        name, POINTS.rows, layer.rows, probes, entries, postgres, peers, layer.needs, answer
    )


# SedonaDB's sphere is a little larger than PostGIS's, so it is given the same angle.
METRES = 5000
SEDONA_METRES = METRES * 6_371_010 / 6_371_008.771415
GEOGRAPHY = "ST_Point(x, y, 4326)::geography(Point, 4326) AS g"
GEOGRAPHY_JOIN = Workload(
    "distance join on the sphere",
    POINTS.rows,
    POINTS.rows,
    250_000,
    500_000,
    Engine(GEOGRAPHY, GEOGRAPHY, trees(f"{JOIN}ST_DWithin(a.g, b.g, {METRES}, false)", "ab")[:1]),
    {
        "SedonaDB": Engine(
            "ST_GeogPoint(x, y) AS g",
            "ST_GeogPoint(x, y) AS g",
            orders("pairs", f"ST_DWithin({{0}}.g, {{1}}.g, {SEDONA_METRES})", "ba", "ab"),
        )
    },
)

BETWEEN = "a.ip BETWEEN b.lo AND b.hi"
LAST_BELOW = "a, LATERAL (SELECT id, hi FROM b WHERE lo <= ip ORDER BY lo DESC LIMIT 1) b"
# With skewed probes the planner would add a cache, and clear all of it for each row.
REWRITE = f"SET LOCAL enable_memoize = off; {DIGEST}{LAST_BELOW} WHERE ip <= hi"
AS_OF = Form("ASOF", DIGEST + "a ASOF JOIN b ON a.ip >= b.lo WHERE ip <= hi")
# SedonaDB would compare all pairs.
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
    {"DuckDB": Engine("ip", "lo, hi", (*orders("pairs", BETWEEN, "ab", "ba"), AS_OF))},
    ("ipv4_ranges",),
)
IP_COLUMNS = replace(
    IP_RANGES,
    name="no index: IP ranges by BETWEEN",
    postgres=replace(IP_RANGES.postgres, forms=IP_RANGES.postgres.forms[:1]),
    unindexed=JOIN + BETWEEN,
)

SIMILAR = f"SET LOCAL pg_trgm.similarity_threshold = 0.5; {JOIN}b.name % a.name"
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
            Form(name, SIMILAR, f"CREATE INDEX ON b USING {how} (name {ops})")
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
            # Only a scan by distance breaks ties among triangles in one way.
            f"SET LOCAL enable_sort = off; {DIGEST}"
            "a, LATERAL (SELECT id FROM b WHERE b.g ?# a.g ORDER BY b.g <-> a.g LIMIT 1) b"
        )[:1],
    ),
    needs=("mesh_koala",),
)

WORKLOADS = (
    spatial("points in polygons", (POINTS, MILLION), (COUNTRIES, 0)),
    spatial("counts by polygon", (POINTS, MILLION), (COUNTRIES, 0), "counts"),
    spatial("sums by district", (POINTS, MILLION), (DISTRICTS, 10_000), "sums"),
    spatial("box join", (BOXES, 500_000), (BOXES, 500_000)),
    spatial("buildings by country", (BUILDINGS, 250_000), (COUNTRIES, 0), "counts"),
    spatial("overlapping buildings", (BUILDINGS, 250_000), (BUILDINGS, 250_000)),
    spatial("areas of an overlay", (BUILDINGS, 50_000), (DISTRICTS, 10_000), "areas"),
    spatial("neighbouring districts", (DISTRICTS, 10_000), (DISTRICTS, 10_000), "pairs", "touches"),
    spatial("districts along rivers", (DISTRICTS, 50_000), (RIVERS, 0), "counts"),
    spatial("points near rivers", (POINTS, 500_000), (RIVERS, 0), "sums", "dwithin", 0.05),
    spatial("distance join", (POINTS, MILLION), (POINTS, MILLION), "pairs", "dwithin", 0.05),
    GEOGRAPHY_JOIN,
    nearest("nearest", 250_000, (POINTS, MILLION), 1),
    nearest("five nearest", 250_000, (POINTS, MILLION), 5),
    nearest("nearest river", 100_000, (RIVERS, 0), 1),
    unindexed("no index: points in districts", MILLION, 10_000),
    unindexed("no index: ten times as many", 10 * MILLION, 100_000),
    IP_COLUMNS,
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
