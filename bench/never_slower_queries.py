"""The tables and the everyday queries of never_slower.py. A new shape is one entry in SHAPES.

A searched table `t` has a GiST index on `k`, which is made from its `id`. An outer row `p` has
operands that are made in the same way from its `ref`, so it matches the row of that id.
"""

from __future__ import annotations

import math
import random
import re
from dataclasses import dataclass

from cluster import Session

OUTER_ROWS = 20_000
DAYS = 16

# These are expressions of n; x and y are scattered over 0 to 100.
PLACES = "(hashint4(n) & 65535) / 655.36::float8 AS x, (hashint4(-n) & 65535) / 655.36::float8 AS y"
VALUES = {
    "geom": "ST_Point(x, y, 4326)::geometry(Point, 4326)",
    "area": "ST_Buffer(ST_Point(x, y, 4326), 0.4, 3)",
    "spot": "point(x, y)",
    "address": "n * 10",
    "span": "int4range(n * 10, n * 10 + 300)",
    "during": "tstzrange(to_timestamp(n * 600), to_timestamp(n * 600 + 7200))",
    "name": "left(md5(n::text), 9)",
    "items": "ARRAY[n, n + 1, n + 2]",
    "words": "to_tsvector('simple', format('w%s v%s u%s t%s', n, n / 3, n % 997, n % 31))",
    "path": """subpath(format('org_example.shop.dept_%s.aisle_%s.shelf_%s.item_%s', n / 8000,
               n / 400, n / 20, n)::ltree, 0, 6 - (n % 20 = 0)::int - (n % 400 = 0)::int)""",
    "tags": "hstore(ARRAY['shop', 's' || n / 9, 'size', (n % 31)::text, 'k' || n % 997, NULL])",
    "reading": "format('%s .. %s', n, n + n % 4)::seg",
}
OPERANDS = ("geom", "spot", "address", "name", "items", "path", "tags")


@dataclass(frozen=True)
class Search:
    """A condition or a distance, and about how many microseconds PostgreSQL takes for a probe."""

    sql: str
    micros: float


@dataclass(frozen=True)
class Table:
    name: str
    rows: int
    key: str
    tests: tuple[Search, ...]
    distance: Search | None = None
    loose: str = ""  # a condition that many rows pass, which the planner takes for a narrow one
    index: str = "k"
    btrees: tuple[str, ...] = ("id", "owner")
    # "analyzed"; "unknown", with no statistics; "stale", with those of its first rows; "churned",
    # where most rows are dead; or "partitioned", by day.
    state: str = "analyzed"


def pins(name: str, rows: int, state: str, btrees: tuple[str, ...] = ("id", "owner")) -> Table:
    slowness = 5 if state == "partitioned" else 1
    tests = (
        Search("ST_DWithin(t.k, p.geom, 0.2)", 25 * slowness),
        Search("t.k && ST_Expand(p.geom, 0.05)", 10 * slowness),
        Search("t.k && ST_Expand(p.geom, 2)", 150 * slowness**0.5),
        Search("ST_Intersects(ST_Buffer(p.geom, 0.5), t.k)", 90 * slowness**0.5),
    )
    distance = Search("t.k <-> p.geom", 50 * slowness)
    loose = "t.k && ST_Expand(p.geom, 10)"
    return Table(name, rows, VALUES["geom"], tests, distance, loose, "k", btrees, state)


TABLES = (
    pins("scans", 150_000, "analyzed", btrees=("owner",)),
    pins("shops", 30_000, "unknown"),
    pins("stops", 60_000, "stale"),
    pins("couriers", 100_000, "churned"),
    pins("pings", 80_000, "partitioned"),
    Table(
        "zones",
        20_000,
        VALUES["area"],
        (Search("ST_Contains(t.k, p.geom)", 25), Search("ST_DWithin(t.k, p.geom, 1)", 60)),
        Search("t.k <-> p.geom", 70),
        "ST_DWithin(t.k, p.geom, 15)",
    ),
    Table(
        "dots",
        200_000,
        VALUES["spot"],
        (Search("t.k <@ circle(p.spot, 0.2)", 12), Search("t.k <@ box(circle(p.spot, 5))", 700)),
        Search("t.k <-> p.spot", 25),
        "t.k <@ circle(p.spot, 20)",
        btrees=("id", "score"),
    ),
    Table(
        "tickets",
        200_000,
        VALUES["spot"],
        (Search("t.k <@ box(circle(p.spot, 2))", 25), Search("t.k <@ box(circle(p.spot, 8))", 200)),
        Search("t.k <-> p.spot", 100),
        btrees=(),
        state="churned",
    ),
    Table(
        "nets",
        60_000,
        VALUES["span"],
        (Search("t.k @> p.address", 20), Search("t.k && int4range(p.address, p.address + 9)", 20)),
        loose="t.k && int4range(p.address - 50000, p.address + 50000)",
    ),
    Table(
        "bookings",
        40_000,
        VALUES["during"],
        (
            Search("t.kind = p.ref % 10 AND t.k @> to_timestamp(p.ref * 600)", 20),
            Search("t.k @> to_timestamp(p.ref * 600)", 60),
        ),
        loose="t.k && tstzrange(to_timestamp(p.ref * 600), NULL)",
        index="kind, k",
    ),
    Table(
        "keyed",
        100_000,
        "n",
        (Search("t.k = p.ref", 3), Search("t.k BETWEEN p.ref AND p.ref + 20", 15)),
        Search("t.k <-> p.ref", 20),
        "t.k >= p.ref",
        btrees=(),
    ),
    Table(
        "names",
        40_000,
        VALUES["name"],
        (
            Search("t.k = p.name", 5),
            Search("t.k = trim(p.name)", 5),
            Search("t.k % p.name", 3000),
            Search("t.k LIKE '%' || left(p.name, 6) || '%'", 1000),
        ),
        Search("t.k <-> p.name", 5000),
        "t.k % p.name",
        "k gist_trgm_ops",
    ),
    Table(
        "logins",
        25_000,
        VALUES["name"],
        (Search("t.k = p.name", 3), Search("t.k LIKE left(p.name, 5) || '%'", 700)),
        index="k gist_trgm_ops",
        btrees=("id", "k"),
    ),
    Table(
        "baskets",
        40_000,
        VALUES["items"],
        (Search("t.k @> p.items", 60), Search("t.k && p.items", 300), Search("t.k = p.items", 20)),
        index="k gist__intbig_ops (siglen = 1024)",
    ),
    Table(
        "articles",
        40_000,
        VALUES["words"],
        (
            Search("t.k @@ to_tsquery('simple', 'w' || p.ref)", 400),
            Search("t.k @@ to_tsquery('simple', format('w%s & v%s', p.ref, p.ref / 3))", 150),
        ),
        loose="t.k @@ to_tsquery('simple', 't' || p.ref % 31)",
    ),
    Table(
        "catalogue",
        40_000,
        VALUES["path"],
        (
            Search("t.k <@ p.path", 15),
            Search("t.k @> p.path", 50),
            Search("t.k ~ (subpath(p.path, 0, -1)::text || '.*{1}')::lquery", 25),
            Search("t.k ~ ('*.item_' || p.ref)::lquery", 1500),
            Search("t.k >= p.path AND t.k < (p.path || 'z'::ltree)", 10),
        ),
        loose="t.k <@ subpath(p.path, 0, 3)",
    ),
    Table(
        "topics",
        20_000,
        VALUES["path"],
        (
            Search("t.k <@ p.path", 15),
            Search("t.k ~ ('*.shelf_' || p.ref / 20 || '.*')::lquery", 40),
            Search("t.k @ ('shop & item_' || p.ref)::ltxtquery", 40),
            Search("t.k ? ARRAY[(p.path::text || '.*')::lquery, 'none.*']", 20),
        ),
        index="k gist_ltree_ops (siglen = 512)",
    ),
    Table(
        "products",
        40_000,
        VALUES["tags"],
        (Search("t.k @> p.tags", 200), Search("t.k ? ('k' || p.ref % 997)", 700)),
        loose="t.k @> slice(p.tags, '{size}')",
    ),
    Table(
        "readings",
        40_000,
        VALUES["reading"],
        (Search("t.k && p.ref::text::seg", 15), Search("t.k <@ (p.ref || '(+-)20')::seg", 20)),
        loose="t.k >> p.ref::text::seg",
    ),
)

FUNCTIONS = """
    CREATE FUNCTION first_rows(query text, times int) RETURNS int LANGUAGE plpgsql AS $$
    DECLARE c refcursor; r record; seen int := 0;
    BEGIN
      FOR i IN 1..times LOOP
        OPEN c FOR EXECUTE query; FETCH c INTO r; seen := seen + FOUND::int; CLOSE c;
      END LOOP;
      RETURN seen;
    END $$;
    CREATE FUNCTION looped(query text, wanted int) RETURNS int LANGUAGE plpgsql AS $$
    DECLARE r record; seen int := 0;
    BEGIN
      FOR r IN EXECUTE query LOOP seen := seen + 1; EXIT WHEN seen = wanted; END LOOP;
      RETURN seen;
    END $$;
    CREATE FUNCTION zones_at(geometry) RETURNS bigint STABLE LANGUAGE plpgsql
      SET plan_cache_mode = force_generic_plan AS
      'BEGIN RETURN (SELECT count(*) FROM zones WHERE ST_Intersects(k, $1)); END';
    CREATE FUNCTION shops_near(geometry) RETURNS bigint STABLE LANGUAGE plpgsql AS
      'BEGIN RETURN (SELECT count(*) FROM shops WHERE ST_DWithin(k, $1, 0.5)); END';
    CREATE FUNCTION opted_out(int) RETURNS int LANGUAGE plpgsql SET gpugist.mode = off AS
      'BEGIN RETURN (SELECT kind FROM keyed WHERE k = $1); END'"""


def table_fill(session: Session, name: str, select: str, state: str) -> None:
    partitioning = "PARTITION BY LIST (day)" if state == "partitioned" else ""
    session.rows(f"CREATE TEMP TABLE model AS {select} LIMIT 0")
    session.rows(f"CREATE TABLE {name} (LIKE model) {partitioning}; DROP TABLE model")
    for day in range(DAYS if partitioning else 0):
        session.rows(f"CREATE TABLE {name}_{day} PARTITION OF {name} FOR VALUES IN ({day})")
    if state == "stale":
        session.rows(f"INSERT INTO {name} {select} LIMIT 100; ANALYZE {name}")
        select += " OFFSET 100"
    session.rows(f"INSERT INTO {name} {select}")
    if state not in ("stale", "unknown"):
        session.rows(f"VACUUM ANALYZE {name}")


def numbered(rows: int, n: str, columns: str) -> str:
    return f"""SELECT id, {columns} FROM (SELECT *, {PLACES} FROM
               (SELECT id, {n} AS n FROM generate_series(1, {rows}) id) s) s"""


def tables_create(session: Session, scale: float) -> None:
    for extension in (
        "gpugist",
        "postgis",
        "pg_trgm",
        "btree_gist",
        "intarray",
        "ltree",
        "hstore",
        "seg",
    ):
        session.rows(f"CREATE EXTENSION {extension}")
    for table in TABLES:
        columns = f"""id / 20 AS owner, id % 10 AS kind, id % {DAYS} AS day,
                      hashint4(id + 7) AS score, {table.key} AS k"""
        select = numbered(math.ceil(table.rows * scale), "id", columns)
        table_fill(session, table.name, select, table.state)
        session.rows(f"CREATE INDEX ON {table.name} USING gist ({table.index})")
        for column in table.btrees:
            session.rows(f"CREATE INDEX ON {table.name} ({column})")
        if table.state == "churned":
            session.rows(f"DELETE FROM {table.name} WHERE id % 99 > 0")

    operands = ", ".join(f"{VALUES[name]} AS {name}" for name in OPERANDS)
    columns = f"""id AS serial, n AS ref, n % {DAYS} AS day, '{{"state": "new"}}'::jsonb AS extra,
                  {operands}"""
    rows = math.ceil(OUTER_ROWS * scale)
    distinct, repeated = f"1 + id * 7919 % {rows}", f"1 + id % 40 * 7919 % {rows}"
    for name, count, n, state in (
        ("orders", rows, distinct, "analyzed"),
        ("imports", rows, distinct, "unknown"),
        ("events", rows, distinct, "stale"),
        ("visits", rows, repeated, "analyzed"),
        ("clicks", rows, repeated, "stale"),
        ("depots", 12, distinct, "unknown"),
    ):
        table_fill(session, name, numbered(count, n, columns), state)
        session.rows(f"CREATE INDEX ON {name} (id)")
    session.rows(FUNCTIONS)


@dataclass(frozen=True)
class Shape:
    """A query with these fields, which query_make() fills in:

    {p} the outer table, and {some} a filter that keeps as many of its rows as there is time for
    {t} the searched table, {test} a condition on both, and {filter} one on `t` alone
    {loose} and {distance} as in Table; {equal} an equality that a hash join or a B-tree can use
    {window} a condition on `t` and one fixed outer row; {few} a small number
    """

    sql: str
    micros: float = 0  # for an outer row, if that does not follow from the search
    outer: tuple[str, ...] = ("orders", "orders", "imports", "events", "visits")
    tables: tuple[str, ...] = ()  # by default, all that have what it needs


JOIN = "{p} p JOIN {t} t ON {test}"
MATCHES = "{t} t WHERE {test}"
UNINDEXED = "(SELECT * FROM {t} WHERE id <= {few} * {few} * 30 OFFSET 0)"
BAND = "{p} p JOIN {t} t ON t.id BETWEEN p.ref AND p.ref + {few}"
NEAREST = "FROM {t} t WHERE {filter} ORDER BY {distance}"
SOME_ROWS = "FROM {p} p WHERE {some}"
MAPS = ("scans", "shops", "stops", "couriers", "pings", "zones")
# The stock scan computes this once for each outer row, so a batch has little to gain by it.
BUFFERED = "t.k && ST_Buffer(p.geom, 0.05, 30)"
SHAPES = {
    "join": Shape(f"SELECT count(*), sum(t.score) FROM {JOIN} WHERE {{some}} AND {{filter}}"),
    "left join by group": Shape(
        """SELECT p.day, count(t.id) FROM {p} p LEFT JOIN {t} t ON {test} AND {filter}
           WHERE {some} GROUP BY 1"""
    ),
    "tiny join": Shape(f"SELECT sum(t.id) FROM {JOIN} WHERE p.id <= {{few}}", outer=("depots",)),
    "equality beside a search": Shape(f"SELECT count(*) FROM {JOIN} AND {{equal}} WHERE {{some}}"),
    "equality beside a loose search": Shape(
        "SELECT count(*) FROM {p} p JOIN {t} t ON {equal} AND {loose} WHERE {some}", 30
    ),
    "one row of the indexed table": Shape(
        f"SELECT count(*) FROM {JOIN} WHERE {{some}} AND t.id = {{few}} * 99"
    ),
    "three tables": Shape(
        f"""SELECT count(*), max(o.name) FROM {JOIN} JOIN orders o ON o.id = t.owner
            WHERE {{some}} AND o.day < {{few}}"""
    ),
    "system column": Shape(f"SELECT count(t.xmin::text) FROM {JOIN} WHERE {{some}}"),
    "volatile filter": Shape(f"SELECT count(*) FROM {JOIN} WHERE {{some}} AND random() < t.kind"),
    "first rows": Shape(f"SELECT p.id, t.id FROM {JOIN} WHERE {{some}} LIMIT {{few}}"),
    "generous limit": Shape(
        f"SELECT count(*) FROM (SELECT t.id FROM {JOIN} WHERE {{some}} LIMIT 100000) s"
    ),
    "page in order": Shape(
        f"SELECT p.id, t.id FROM {JOIN} WHERE {{some}} ORDER BY p.id OFFSET 20 LIMIT {{few}}"
    ),
    "top of a join": Shape(
        f"SELECT p.id, t.id FROM {JOIN} WHERE {{some}} ORDER BY t.score DESC LIMIT {{few}}"
    ),
    "top with a sub-select": Shape(
        f"""SELECT p.id, (SELECT count(*) FROM {MATCHES}) FROM {{p}} p
            ORDER BY p.name DESC LIMIT {{few}}"""
    ),
    "first row of a cursor": Shape(
        f"SELECT first_rows($$SELECT p.id, t.id FROM {JOIN} WHERE {{some}}$$, 20)"
    ),
    "first row of a loose cursor": Shape(
        "SELECT first_rows($$SELECT p.id, t.id FROM {p} p JOIN {t} t ON {loose}$$, 20)"
    ),
    "repeated keys": Shape(
        f"""SELECT sum(s.n) FROM {{p}} p, LATERAL (SELECT count(DISTINCT t.owner) AS n
            FROM {MATCHES}) s WHERE {{some}}""",
        outer=("visits", "clicks"),
    ),
    "many repeated keys": Shape(
        """SELECT sum(s.n) FROM {p} p, LATERAL (SELECT count(DISTINCT t.owner) AS n FROM {t} t
           WHERE {test}) s WHERE {some}""",
        2,
        ("visits",),
        ("nets", "dots", "keyed", "bookings", "scans"),
    ),
    "exists": Shape(
        f"SELECT count(*) FROM {{p}} p WHERE {{some}} AND EXISTS (SELECT FROM {MATCHES})"
    ),
    "loose exists": Shape(
        "SELECT count(*) FROM {p} p WHERE {some} AND EXISTS (SELECT FROM {t} t WHERE {loose})", 100
    ),
    "not exists": Shape(
        f"""SELECT count(*) FROM {{p}} p WHERE {{some}} AND NOT EXISTS (SELECT FROM {MATCHES}
            AND {{filter}})"""
    ),
    "any match at all": Shape(f"SELECT EXISTS (SELECT FROM {JOIN} WHERE {{some}} AND {{filter}})"),
    "sub-select": Shape(
        f"SELECT sum((SELECT max(t.score) FROM {MATCHES})) FROM {{p}} p WHERE {{some}}"
    ),
    "rare sub-select": Shape(
        f"""SELECT sum(CASE WHEN p.id % 20 = 0 THEN (SELECT count(*) FROM {MATCHES}) END)
            FROM {{p}} p WHERE {{some}}"""
    ),
    "any few matches": Shape(
        f"""SELECT count(*) FROM {{p}} p, LATERAL (SELECT t.id FROM {MATCHES} LIMIT {{few}}) s
            WHERE {{some}}"""
    ),
    "nearest": Shape(
        f"SELECT sum(s.id) FROM {{p}} p, LATERAL (SELECT t.id {NEAREST} LIMIT {{few}}) s "
        "WHERE {some}"
    ),
    "nearest for the first rows": Shape(
        f"SELECT p.id, (SELECT t.id {NEAREST} LIMIT 1) FROM {{p}} p ORDER BY p.id LIMIT {{few}}"
    ),
    "cte read twice": Shape(
        f"""WITH pairs AS (SELECT p.id, t.score FROM {JOIN} WHERE {{some}})
            SELECT count(*) FROM pairs WHERE score > (SELECT avg(score) FROM pairs)"""
    ),
    "cte as the outer side": Shape(
        """WITH chosen AS MATERIALIZED (SELECT * FROM {p} p WHERE {some})
           SELECT count(*) FROM chosen p JOIN {t} t ON {test} AND {filter}"""
    ),
    "no index": Shape(
        f"SELECT count(*) FROM {{p}} p JOIN {UNINDEXED} t ON {{test}} WHERE {{some}}"
    ),
    "no index, with an equality": Shape(
        f"""SELECT p.id, t.id FROM {{p}} p JOIN {UNINDEXED} t ON {{test}}
            AND t.kind % 2 = p.day % 2 WHERE {{some}}"""
    ),
    "no index, loose exists": Shape(
        f"""SELECT count(*) FROM {{p}} p WHERE {{some}}
            AND EXISTS (SELECT FROM {UNINDEXED} t WHERE {{loose}})""",
        10,
    ),
    "between": Shape(
        f"SELECT sum(t.score) FROM {BAND} WHERE {{some}}",
        2,
        tables=("shops", "stops", "dots", "nets", "pings"),
    ),
    "between, with no B-tree": Shape(
        f"SELECT sum(t.score) FROM {BAND} WHERE {{some}}", 5000, tables=("scans", "keyed")
    ),
    "inequalities that most pairs pass": Shape(
        f"""SELECT sum(t.score % 7 + p.day) FROM {{p}} p JOIN {UNINDEXED} t
            ON t.kind <= p.ref AND t.id > p.day WHERE {{some}}""",
        20,
    ),
    "no index, sub-select": Shape(
        f"SELECT sum((SELECT max(t.score) FROM {UNINDEXED} t WHERE {{test}})) {SOME_ROWS}", 300
    ),
    "no index, first loose match": Shape(
        f"SELECT sum((SELECT t.id FROM {UNINDEXED} t WHERE {{loose}} LIMIT 1)) {SOME_ROWS}", 50
    ),
    "no index, large table": Shape(
        f"SELECT sum((SELECT count(*) FROM (TABLE {{t}} OFFSET 0) t WHERE {{test}})) {SOME_ROWS}",
        5000,
    ),
    "no index, first rows": Shape(
        f"""SELECT p.id, t.id FROM {{p}} p JOIN {UNINDEXED} t ON {{test}} WHERE {{some}}
            LIMIT {{few}} * {{few}}""",
        100,
    ),
    "nearest with a tie-break": Shape(
        f"SELECT sum((SELECT t.id {NEAREST}, t.score LIMIT 1)) {SOME_ROWS}", 5000
    ),
    "nearest by name": Shape(
        f"""SELECT sum((SELECT t.id FROM {UNINDEXED} t WHERE t.day = p.day
            ORDER BY ST_Distance(t.k, p.geom) LIMIT 1)) {SOME_ROWS}""",
        50,
        tables=MAPS,
    ),
    "nearest with a rare filter": Shape(
        f"""SELECT sum((SELECT t.id FROM {{t}} t WHERE t.score % ({{few}} ^ 3)::int = 0
            ORDER BY {{distance}} LIMIT 1)) {SOME_ROWS}""",
        200,
    ),
    "pruned partitions": Shape(
        f"SELECT count(*) FROM {JOIN} AND t.day = p.day WHERE {{some}}", tables=("pings",)
    ),
    "dead rows": Shape(
        f"SELECT sum(t.score) FROM {JOIN} WHERE {{some}}", tables=("couriers", "tickets")
    ),
    "lone scan": Shape("SELECT count(*), max(t.score) FROM {t} t WHERE {window} AND {filter}"),
    "first rows of a lone scan": Shape("SELECT t.id FROM {t} t WHERE {window} LIMIT {few}"),
    "one shape": Shape(
        """SELECT count(*), max(t.score) FROM {t} t WHERE {filter} AND ST_Intersects(t.k,
           (SELECT ST_Buffer(geom, {few} ^ 2 / 5, {few} * {few} * 5) FROM orders WHERE id = 7))""",
        tables=MAPS,
    ),
    "first rows in one shape": Shape(
        """SELECT first_rows($$SELECT t.id FROM {t} t WHERE ST_Within(t.k, (SELECT
           ST_Buffer(geom, {few}, 300) FROM orders WHERE id = 7)) LIMIT 5000$$, 5)""",
        tables=MAPS,
    ),
    "one shape for each row": Shape("SELECT sum(zones_at(p.geom)) FROM {p} p WHERE {some}", 50),
    "dear probes beneath a limit": Shape(
        f"""SELECT count(*) FROM (SELECT t.id FROM {{p}} p JOIN {{t}} t ON {BUFFERED}
            LIMIT {{few}} * 70) s""",
        tables=MAPS,
    ),
    "dear probes for some rows": Shape(
        f"""SELECT sum(CASE WHEN p.id % (1 + {{few}}) = 0 THEN (SELECT count(*) FROM {{t}} t
            WHERE {BUFFERED}) END) FROM {{p}} p WHERE {{some}}""",
        20,
        tables=MAPS,
    ),
    "loop that ends early": Shape(
        f"SELECT looped($$SELECT p.id, t.id FROM {JOIN} WHERE {{some}}$$, {{few}} * 100)"
    ),
    "join beneath a hash join": Shape(
        f"""SELECT count(*) FROM (SELECT t.owner FROM {JOIN} WHERE {{some}} OFFSET 0) s
            JOIN depots d ON d.id = s.owner % 20 WHERE d.id > {{few}} * 2"""
    ),
    "function for each row": Shape("SELECT sum(shops_near(p.geom)) FROM {p} p WHERE {some}", 200),
    "function that turns it off": Shape("SELECT sum(opted_out(p.ref)) FROM {p} p WHERE {some}", 25),
}

# Each keeps n rows. The planner guesses well at the first, and too low or too high at the others.
OUTER_FILTERS = (
    "p.id <= {n}",
    "p.id <= {n}",
    "p.id <= {n} AND p.serial <= {n}",
    "p.id <= {n} AND p.extra ->> 'state' = 'new'",
    "p.id - {n} <= 0",
)
FILTERS = ("true", "true", "true", "t.kind < 5", "t.score % 3 = 0", "t.kind = 3 AND t.day % 2 = 1")


def fits(shape: Shape, table: Table) -> bool:
    return (
        (not shape.tables or table.name in shape.tables)
        and ("{loose}" not in shape.sql or bool(table.loose))
        and ("{distance}" not in shape.sql or table.distance is not None)
    )


def query_make(seed: int, number: int) -> tuple[str, str]:
    """The kind of query and its SQL. The shapes take turns."""
    rng = random.Random(f"{seed} {number}")
    name, shape = list(SHAPES.items())[number % len(SHAPES)]
    table = rng.choice([table for table in TABLES if fits(shape, table)])
    test = rng.choice(table.tests)
    search = table.distance if table.distance and "{distance}" in shape.sql else test
    micros = 1000 * 40 ** rng.random()
    rows = min(math.ceil(micros / (shape.micros or search.micros)), OUTER_ROWS)
    window = rng.choice([test.sql, table.loose or test.sql])
    sql = shape.sql.format(
        p=rng.choice(shape.outer),
        some=rng.choice(OUTER_FILTERS).format(n=rows),
        t=table.name,
        test=test.sql,
        filter=rng.choice(FILTERS),
        loose=table.loose,
        distance=search.sql,
        equal=rng.choice(["t.id = p.ref", "t.id = p.ref", "t.owner = p.ref / 20"]),
        window=re.sub(
            r"\bp\.(\w+)", rf"(SELECT \1 FROM orders WHERE id = {number % 99 + 1})", window
        ),
        few=rng.choice([1, 3, 5, 10]),
    )
    return name, " ".join(sql.split())
