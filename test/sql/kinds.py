"""A table for each operator class, with the operators to search it by."""

from dataclasses import dataclass, field

EXTENSIONS = ("postgis", "btree_gist", "cube", "pg_trgm", "intarray", "ltree", "hstore", "seg")


@dataclass
class Kind:
    """Its key is `k`. Values are made of id, x, y, w and h, and the outer row `a` has them all."""

    name: str
    key: str
    tests: tuple
    distances: tuple = ()
    index: str = "k"
    array: str = ""  # an operator and its operand, for ANY
    more: dict = field(default_factory=dict)  # columns
    shown: str = "float4"  # the type in which distances are compared


def each(operators, operand):
    return tuple(f"k {operator} {operand}" for operator in operators.split())


# Valid geometries only: for others, PostGIS's answer depends on what it has prepared.
ENVELOPE = "ST_MakeEnvelope(x, y, x + w + 1, y + h + 1)"
GEOMETRY = f"""CASE id % 40 WHEN 0 THEN 'POINT EMPTY' WHEN 1 THEN ST_Boundary({ENVELOPE})
               WHEN 2 THEN ST_Buffer(ST_Point(x, y), w + 1, 40)
               ELSE CASE WHEN id % 2 = 0 THEN ST_Point(x, y) ELSE {ENVELOPE} END END"""
BOUNDS = "(ARRAY['[)', '(]', '[]', '()'])[1 + id % 4]"
PLACE = "(x * 10 + y::int % 10)::int"
WORD = "translate(({})::text, '0123456789', 'kaIé東tor n')"
NUMBERS = "ARRAY(SELECT (x + i * (1 + y::int % 3))::int FROM generate_series(1, w::int + 1) i)"
# Labels are prefixes of others, differ only in case, are not ASCII, and share a long beginning.
LABELS = """(ARRAY[(ARRAY['a', 'ab', 'Ab', 'é'])[1 + x::int % 4], 'a_rather_long_label_' ||
            y::int % 5, (x::int / 4)::text, '東' || y::int / 5, 'z', 'w' || w])"""
PATH = f"array_to_string({LABELS}[1:(id % 53 > 0)::int * (1 + id % 6)], '.')::ltree"


def of_labels(forms, type_name):
    """One of some forms in turn, in which %1$s to %4$s stand for the labels of PATH."""
    return f"""format((ARRAY{list(forms)})[1 + id % {len(forms)}],
               VARIADIC {LABELS})::{type_name}"""


PATTERN = of_labels(
    (
        "%s.%s.*{1}",
        "%s.%s.%s",
        "*.%4$s.*",
        "%1$s.*.%3$s|z.*{,1}",
        "%s.a_*.%3$s.!z.*",
        "*.label%%.%3$s{1,2}.*.z",
        "A*@.%2$s.%3$s|%3$s.*",
    ),
    "lquery",
)


def ranged(constructor, value):
    return f"""{constructor}(CASE WHEN id % 97 > 0 THEN {value.format(PLACE)} END,
               CASE WHEN id % 89 > 0 THEN {value.format(f"({PLACE} + w::int)")} END, {BOUNDS})"""


EDGE = "((ARRAY[-9223372036854775808, 9007199254740000, 9223372036854774790])[1 + id % 3] + {})"
MOMENT = "(timestamptz '2024-01-01Z' + {} * interval '1 microsecond')"
OPERANDS = {
    "p": "point(x, y)",
    "b": "box(point(x, y), point(x + w, y + h))",
    "c": "circle(point(x, y), w)",
    "poly": "polygon(5, circle(point(x, y), w + 0.5))",
    "g": GEOMETRY,
    "area": f"ST_SetSRID({GEOMETRY}, 4326)",
    "n": PLACE,
    "big": EDGE.format(PLACE),
    "at": MOMENT.format(PLACE),
    "r4": ranged("int4range", "{}"),
    "r8": ranged("int8range", EDGE),
    "during": ranged("tstzrange", MOMENT),
    "days": ranged("daterange", "(date '2000-01-01' + {} - 500)"),
    "decimals": ranged("numrange", "(id % 2 + {} * (ARRAY[0.1, 1e-25])[1 + id % 2])"),
    "many": f"""int4multirange(int4range({PLACE}, {PLACE} + w::int), int4range({PLACE} + 9,
                {PLACE} + 9 + h::int))""",
    "net": """set_masklen(CASE WHEN id % 3 = 0 THEN '2001:db8::'::inet + (x * 2 ^ (id % 2 *
              55))::bigint
              ELSE '10.0.0.0'::inet + (x * 8)::int END, CASE WHEN id % 3 = 0
              THEN 128 - w::int ^ 2 ELSE 32 - w END::int)""",
    "cube3": "cube(ARRAY[x, y + h, w], ARRAY[x + w, y, w + id % 2])",
    "cube100": "cube(ARRAY(SELECT floor((x + i * y) / 40) FROM generate_series(1, 100) i))",
    "ragged": """cube((ARRAY[x, y, w, h, 0])[1:1 + id % 5], (ARRAY[x + h, y + w, w, h, 0])[1:1 +
                 id % 5])""",
    "nd": """CASE id % 5 WHEN 0 THEN ST_MakeLine(ST_MakePoint(x, y, w), ST_MakePoint(x + w, y +
             h, h + 1))
             WHEN 1 THEN ST_MakePoint(x, y, w, h) WHEN 2 THEN ST_MakePointM(x, y, w)
             WHEN 3 THEN ST_MakeLine(ST_MakePointM(x, y, w), ST_MakePointM(x + 9, y + 9, h))
             ELSE CASE WHEN id % 100 = 4 THEN 'POINT EMPTY' ELSE ST_MakeEnvelope(x, y, x + 3, y
             + 3) END END""",
    "xyz": "ST_MakePoint(x, y, w)",
    # No place is written in two ways, or the stock scan would find its distances out of order.
    "geog": """ST_Point(CASE WHEN x < 50 THEN x * 3.6 - 180 ELSE 179.99 - (x - 50) / 99 END, 89.9 -
               y * 1.8)::geography""",
    "name": WORD.format("(x * 7919 + y)::int * 1013 + w::int"),
    "tags": NUMBERS,
    "words": f"""to_tsvector('simple', 'w' || array_to_string({NUMBERS} || ARRAY(SELECT
                 generate_series(200, 200 + 160 * (id % 30 = 0)::int)), ' w'))""",
    "query": """to_tsquery('simple', format((ARRAY['w%s & w%s', 'w%s | w%s', 'w%s & !w%s',
                'w%s <-> w%s', 'w%s & w%s:*',
                '(w%1$s | w%2$s) & w%1$s'])[1 + id % 6], x, x + 1))""",
    "logic": """format((ARRAY['%s & %s', '%s | %s', '%s & !%s', '(%1$s | %2$s) & %1$s'])[1 + id
                % 4], x, x + 1)::query_int""",
    "path": PATH,
    "pattern": PATTERN,
    "patterns": f"ARRAY[{PATTERN}, format('ab.*.%s.*', x)::lquery]",
    "topics": of_labels(
        ("%3$s & %4$s", "%3$s | %4$s", "%3$s & !%1$s", "(%3$s | z) & %3$s", "%4$s & a*"),
        "ltxtquery",
    ),
    "map": f"hstore(ARRAY['k' || x, 'v' || w, 'k' || y, NULL]) || hstore('t' || h, {LABELS}[1])",
    "span": """format((ARRAY['%s .. %s', '<%s .. ~%s', '%s', '%s(+-)0.5', '%s ..', '.. %s'])[
               CASE WHEN id % 100 < 2 THEN 5 + id % 2 ELSE 1 + id % 4 END],
               (x - 9) / 4, (x - 9 + w) / 4)::seg""",
}


def own(name, operand, operators, **rest):
    """A kind whose keys are made like one of the operands."""
    return Kind(
        name, OPERANDS[operand], each(operators, f"a.{operand}") + rest.pop("also", ()), **rest
    )


def scalar(name, value, distance=True):
    low, high = value.format("a.n"), value.format("(a.n + 2)")
    tests = (f"k = {low}", f"k > {low} AND k <= {high}", f"k >= {low} AND k < {high}")
    return Kind(
        name, value.format(PLACE), tests, (f"k <-> {low}",) if distance else (), shown="text"
    )


BOXLIKE = "&& @> <@ ~="
RANGELIKE = "&& @> <@ ="
CUBE_DISTANCES = "<-> <#> <=>"
PLANE_KINDS = [
    Kind(
        "points",
        OPERANDS["p"],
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
    Kind("rectangles", OPERANDS["b"], each(BOXLIKE, "a.b"), ("k <-> a.p",)),
    own("circles", "c", BOXLIKE, distances=("k <-> a.p",), array="&& c"),
    own("polygons", "poly", BOXLIKE, array="&& poly"),
    own(
        "geometries",
        "g",
        "&& ~ @ ~=",
        also=(
            "ST_DWithin(k, a.g, 3)",
            "ST_Intersects(k, a.g)",
            "ST_Contains(a.g, k)",
            "k && ST_Expand(a.g, 40)",
            "k && a.g AND k && ST_MakeEnvelope(0, 0, 60, 60)",
        ),
        distances=("k <-> a.g", "k <#> a.g", "k <-> ST_Point(a.x, a.y)"),
        array="&& g",
    ),
    Kind(
        "pins",
        "ST_Point(x, y, 4326)::geometry(Point, 4326)",
        (
            "ST_Intersects(a.area, k)",
            "ST_Contains(a.area, k)",
            "ST_CoveredBy(k, a.area)",
            "ST_DWithin(k, a.area, 2)",
            "ST_DWithin(k, ST_Point(a.x, a.y, 4326), a.tag)",
        ),
        ("k <-> a.area",),
    ),
]
TRIGRAM_TESTS = (
    *each("% %> %>> =", "a.name"),
    "k LIKE '%' || right(a.name, 5)",
    "k ILIKE upper(left(a.name, 5)) || '_%'",
    "k LIKE '%' || regexp_replace(a.name, '(.)$', '\\\\\\1')",
)
PATTERN_TESTS = ("k ~ a.pattern", "k ? a.patterns", "k @ a.topics")
MAP_TESTS = (
    "k @> a.map",
    "k @> (a.map - ('k' || a.x))",
    "k ? ('k' || a.x)",
    "k ?| ARRAY['k' || a.x, NULL, 'k' || a.y]",
    "k ?& akeys(a.map - ('k' || a.x))",
)
WIDE_KINDS = [
    own(
        "spans",
        "r4",
        RANGELIKE,
        also=("k @> a.n", *each("&& @> <@", "a.many"), "k && a.r4 AND k &< a.r4"),
        array="@> n",
    ),
    own("serials", "r8", RANGELIKE, also=("k @> a.big",)),
    own("shifts", "during", RANGELIKE, also=("k @> a.at",)),
    own("terms", "days", RANGELIKE),
    own("bands", "decimals", RANGELIKE, also=("k @> upper(a.decimals)",)),
    own("rotas", "many", RANGELIKE, also=("k @> a.n", *each("&& @> <@", "a.r4"))),
    own("networks", "net", "&& << <<= >> >>= =", index="k inet_ops", array=">>= net"),
    Kind("flags", "id % 200 = 0", ("k = (a.id > 0)", "k > (a.id < 0)")),
    scalar("shorts", "({} - 500)::int2"),
    scalar("integers", "({} - 500)"),
    scalar("longs", "({} * 1000000007::int8 - 500)"),
    own("extremes", "big", "=", also=("k > a.big AND k < a.big + 3",)),
    scalar("oids", "({} + 2147483000::int8)::oid"),
    scalar("prices", "({} - 500)::money"),
    scalar("dates", "(date '2000-01-01' + {} - 500)"),
    scalar("times", "(time '12:00' + {} * interval '1 ms')"),
    scalar("stamps", "(timestamp '1999-12-31' + {} * interval '5 min')"),
    scalar("moments", MOMENT),
    scalar("reals", "(({} - 500) / 7.0)::float4", False),
    scalar("doubles", "(({} - 500) * -1e-300 * -1)::float8", False),
    scalar("uuids", "(lpad(to_hex({0} / 4), 3, '0') || lpad(to_hex({0}), 29, '0'))::uuid", False),
    scalar("codes", """(lpad(({0} / 4)::text, 8, '0') || {0} % 4) COLLATE "C" """, False),
    own("cubes", "cube3", RANGELIKE, distances=each(CUBE_DISTANCES, "a.cube3"), array="&& cube3"),
    own("vectors", "cube100", "&& =", distances=each(CUBE_DISTANCES, "a.cube100")),
    own("raggeds", "ragged", "&& =", distances=each(CUBE_DISTANCES, "a.ragged")),
    own("solids", "nd", "&&& ~~ @@ ~~=", index="k gist_geometry_ops_nd"),
    own(
        "clouds",
        "xyz",
        "&&&",
        also=("ST_3DDWithin(k, a.xyz, 3)",),
        distances=("k <<->> a.xyz",),
        index="k gist_geometry_ops_nd",
    ),
    own(
        "places",
        "geog",
        "&&",
        also=("ST_DWithin(k, a.geog, 300000, false)",),
        distances=("k <-> a.geog",),
    ),
    Kind(
        "names",
        OPERANDS["name"],
        TRIGRAM_TESTS,
        each("<-> <->> <->>>", "a.name"),
        "k gist_trgm_ops",
        "% name",
    ),
    own("tagged", "tags", "&& @> =", also=("k @@ a.logic",), index="k gist__int_ops"),
    own(
        "signed",
        "tags",
        "&& @> =",
        also=("k @@ a.logic",),
        index="k gist__intbig_ops (siglen = 20)",
    ),
    Kind("articles", OPERANDS["words"], ("k @@ a.query",), array="@@ query"),
    own(
        "paths",
        "path",
        "<@ @> =",
        also=(
            *PATTERN_TESTS,
            "k > a.path AND k < a.path || 'b'",
            "k >= a.path AND k <= a.path || 'z' AND k <@ a.path",
            "k <@ a.path AND k ~ '*.z' AND k @ 'a | é'",
        ),
        array="<@ path",
    ),
    own("trails", "path", "@>", also=PATTERN_TESTS[:1], index="k gist_ltree_ops (siglen = 100)"),
    Kind("forests", f"ARRAY[{PATH}, ('b.' || y)::ltree]", ("k <@ a.path", *PATTERN_TESTS)),
    Kind("maps", OPERANDS["map"], MAP_TESTS, array="@> map"),
    own("long_maps", "map", "@>", index="k gist_hstore_ops (siglen = 99)"),
    own("measures", "span", RANGELIKE, also=("k &> a.span AND k &< a.span",), array="&& span"),
    Kind(
        "bookings",
        OPERANDS["during"],
        ("t.tag = a.tag AND k && a.during", "t.tag <> a.tag AND k @> a.at", "k <@ a.during"),
        index="tag, k",
    ),
    Kind(
        "tenants",
        GEOMETRY,
        (
            "owner = a.tag::text AND k && ST_Expand(a.g, 5)",
            "room = a.tag AND k ~ a.g AND NOT ST_IsEmpty(k)",
            "room = a.tag AND k @ a.g AND NOT ST_IsEmpty(k)",
            "room = a.n",
        ),
        ("k <-> a.g", "room <-> a.n"),
        "owner, k, room",
        more={"owner": "(id % 10)::text", "room": "id / 3 % 10"},
    ),
    Kind(
        "mixtures",
        OPERANDS["name"],
        (
            "k % a.name AND spot <@ circle(a.p, 50)",
            "k % a.name AND labels && a.tags",
            "spot <@ a.b AND size && a.cube3",
        ),
        ("k <-> a.name", "spot <-> a.p"),
        "k gist_trgm_ops, spot, labels gist__intbig_ops, size, tag",
        more={"spot": OPERANDS["p"], "labels": NUMBERS, "size": OPERANDS["cube3"]},
    ),
]
KINDS = PLANE_KINDS + WIDE_KINDS

# What these ask is often left to the stock scan.
AWKWARD = {
    "raggeds": each("@> <@", "a.ragged"),
    "names": ("k ~ a.name", "k LIKE a.name || '%'"),
    "extremes": ("k <> a.big AND k >= a.big AND k <= a.big + 9",),
    "paths": ("k ~ (a.path::text || 'a*')::lquery", "k < a.path AND k > 'é'"),
    "measures": each("<< >>", "a.span"),
}


def scattered(count, columns, widest):
    """On a grid, so that ties are common; a third crowd into one corner; some values are NULL."""
    values = ", ".join(
        f"CASE WHEN random() > 0.03 THEN {value} END AS {name}" for name, value in columns.items()
    )
    return f"""
        SELECT id, id % 10 AS tag, id % 3 AS part, '' AS label, x, y, {values}
        FROM (SELECT id, floor(random() * side) AS x, floor(random() * side) AS y,
                     floor(random() ^ 3 * {widest}) AS w, floor(random() ^ 3 * {widest}) AS h
              FROM (SELECT id, CASE WHEN id % 3 = 0 THEN 12 ELSE 100 END AS side
                    FROM generate_series(1, {count}) id) s) s"""


def asks_create(session, count=160):
    session.rows(f"CREATE TABLE asks AS {scattered(count, OPERANDS, 11)}")


def kind_create(session, kind, count=1500):
    """Its first rows are the outer table's own, so that equal keys exist; and some are dead."""
    session.rows(f"CREATE TABLE {kind.name} AS {scattered(count, {'k': kind.key, **kind.more}, 6)}")
    for operand in (name for name, value in OPERANDS.items() if value == kind.key):
        session.rows(
            f"""UPDATE {kind.name} t SET k = a.{operand} FROM asks a WHERE a.id = t.id
                AND a.id % 4 < 2"""
        )
    session.rows(f"""CREATE INDEX {kind.name}_k ON {kind.name} USING gist ({kind.index});
                     DELETE FROM {kind.name} WHERE id % 7 = 0 AND id < 700; ANALYZE {kind.name}""")
