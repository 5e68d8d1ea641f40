"""The tables of the generated queries: those of kinds.py, and some whose keys are hard to trust."""

from kinds import KINDS, OPERANDS, Kind, kind_create, scattered

ASKS = 160  # rows of the outer table
LOOSE = 150  # rows of each table NAME_loose, which has no index
TWINS = 6  # how many of them asks_twins repeats


def any_of(*values):
    """SQL that draws one of the values for each row."""
    return f"(ARRAY[{', '.join(values)}])[1 + floor(random() * {len(values)})::int]"


def edge(value):
    """A coordinate on or just beside a float4, where a key or a window is rounded outward."""
    double = f"({value} + 0.1::float8)"
    single = f"{double}::float4::float8"
    return any_of(
        double,
        single,
        *(f"{double} {sign} 1e-7" for sign in "+-"),
        *(f"{single} * (1 {sign} 2::float8 ^ {bit})" for sign in "+-" for bit in (-51, -23)),
    )


def stale(geometry):
    """Both functions can move a geometry and leave its stored box where it was."""
    boxed = f"postgis_addbbox({geometry})"
    return any_of(
        geometry,
        f"ST_QuantizeCoordinates({boxed}, 0)",
        f"ST_QuantizeCoordinates({boxed}, 1)",
        f"ST_WrapX({boxed}, 6, 3)",
    )


LOW, HIGH = f"{edge('x')}, {edge('y')}", f"{edge('x + w + 1')}, {edge('y + h + 1')}"
EDGE_FRAME = f"ST_MakeEnvelope({LOW}, {HIGH}, 4326)"
STALE_PIN = stale("ST_Point(x + random(), y + random(), 4326)")
# It is too large for rounding to make it invalid, where PostGIS's answers follow its cache.
STALE_AREA = stale("ST_MakeEnvelope(x + random(), y + random(), x + w + 9.7, y + h + 9.7, 4326)")
MORE_OPERANDS = {
    "edge_box": f"box(point({LOW}), point({HIGH}))",
    "edge_poly": f"polygon(box(point({LOW}), point({HIGH})))",
    "edge_circle": f"circle(point({LOW}), w + 1)",
    "wide_circle": "circle(point(x, y), 15 + w)",
    "edge_pin": f"ST_Point({LOW}, 4326)",
    "edge_frame": EDGE_FRAME,
    "wide_frame": "ST_MakeEnvelope(x - 14, y - 14, x + 14, y + 14, 4326)",
    "lattice_frame": "ST_MakeEnvelope(0, 0, 3 + id % 2 * (id % 3 - 1), 3, 4326)",
    "stale_pin": STALE_PIN,
    "stale_area": STALE_AREA,
    "lander": "ST_Point(x * 3 - 150, y * 1.4 - 70, 104903)::geography",
}


def crossed(patterns, operands):
    return tuple(p.format(f"a.{operand}") for p in patterns for operand in operands.split())


SHAPES = "area edge_pin edge_frame wide_frame stale_pin stale_area"
FUNCTIONS = (
    "ST_Intersects({}, k)",
    "ST_Intersects(k, {})",
    "ST_Contains({}, k)",
    "ST_Covers(k, {})",
    "ST_CoveredBy(k, {})",
    "ST_DWithin(k, {}, 2)",
    "ST_DWithin({}, k, 1)",
)
POSTGIS_TESTS = crossed((*FUNCTIONS, "k && {}", "k && {}", "k ~ {}", "k @ {}", "k ~= {}"), SHAPES)
POSTGIS_FILTERS = crossed([f"_{f}" for f in FUNCTIONS], f"{SHAPES} wide_frame wide_frame")
POINT_FILTERS = (
    *crossed(["pt_contained_circle(k, {})", "circle_contain_pt({}, k)"], "edge_circle wide_circle"),
    *crossed(["pt_contained_poly(k, {})", "poly_contain_pt({}, k)"], "poly edge_poly"),
)

HARD_KINDS = [
    Kind(
        "edge_points",
        f"point({LOW})",
        crossed(["k <@ {}"], "edge_box edge_box edge_poly edge_circle wide_circle"),
        ("k <-> a.p", "k <-> center(a.edge_box)"),
        array="<@ edge_box",
    ),
    Kind(
        "edge_pins",
        f"ST_Point({LOW}, 4326)",
        POSTGIS_TESTS,
        ("k <-> a.edge_pin",),
        array="&& edge_frame",
    ),
    Kind("edge_zones", EDGE_FRAME, POSTGIS_TESTS, array="&& edge_pin"),
    # A window can equal the box of all these keys, and so both contain it and lie in it.
    Kind(
        "lattice_pins",
        "ST_Point(id % 4, id / 4 % 4, 4326)",
        crossed(["k && {}", "k ~ {}", "k @ {}", "k ~= {}"], "lattice_frame"),
    ),
    # These have no distances: by stale keys, PostgreSQL's own scan finds no certain order.
    Kind("stale_pins", STALE_PIN, POSTGIS_TESTS, array="&& stale_area"),
    Kind("stale_zones", STALE_AREA, POSTGIS_TESTS, array="&& stale_pin"),
    # Some slots have only NULL keys, and some rows have no slot.
    Kind(
        "sparse_points",
        "CASE WHEN id / 4 % 3 > 0 THEN point(x, y) END",
        ("slot = a.id", "slot = a.n", "slot > a.id AND slot < a.id + 3", "k <@ a.c"),
        ("k <-> a.p", "slot <-> a.n"),
        "slot, k",
        more={"slot": "id / 4"},
    ),
    Kind(
        "sparse_pins",
        "CASE WHEN id / 4 % 3 > 0 THEN ST_Point(x, y, 4326) END",
        ("slot = a.id", "slot = a.tag", "slot < a.id AND ST_DWithin(k, a.edge_pin, 5)"),
        ("k <-> a.edge_pin",),
        "k, slot",
        more={"slot": "id / 4"},
    ),
]
# On the Moon, PostGIS's bounds exceed its distances.
RILLES = Kind(
    "rilles",
    """ST_SetSRID(ST_MakeLine(ST_Point(x * 3 - 150 + random(), y * 1.4 - 70),
       ST_Point(x * 3 - 148 + w * 4, y * 1.4 - 69 + h * 3 + random())), 104903)::geography""",
    ("k && a.lander",),
    ("k <-> a.lander",),
)

# Exact tests that are no index condition, to stand beside one.
EXACT_FILTERS = {
    **dict.fromkeys(["points", "edge_points", "sparse_points"], POINT_FILTERS),
    **dict.fromkeys(
        ["pins", "edge_pins", "edge_zones", "stale_pins", "stale_zones"], POSTGIS_FILTERS
    ),
}
EXACT_FILTERS["lattice_pins"] = crossed([f"_{f}" for f in FUNCTIONS], "wide_frame")
ROWS = {"rilles": 400, "lattice_pins": 32}  # the others have 1,500
# These also have a table NAME_keyed, whose index begins with the partition key.
KEYED = {"points", "pins", "rectangles", "spans", "names", "edge_points", "sparse_points"}


def partitioned_create(session, name, source, index):
    session.rows(f"CREATE TABLE {name} (LIKE {source}) PARTITION BY LIST (part)")
    for part in range(3):
        session.rows(f"CREATE TABLE {name}_{part} PARTITION OF {name} FOR VALUES IN ({part})")
    session.rows(f"INSERT INTO {name} SELECT * FROM {source}; CREATE INDEX ON {name} {index}")
    session.rows(f"VACUUM ANALYZE {name}")


def tables_create(session):
    session.rows(f"""
        CREATE TABLE asks AS {scattered(ASKS, {**OPERANDS, **MORE_OPERANDS}, 11)};
        CREATE INDEX ON asks (id); ANALYZE asks;
        CREATE TABLE asks_twins (LIKE asks) PARTITION BY LIST (label);
        CREATE TABLE asks_twins_0 PARTITION OF asks_twins FOR VALUES IN ('');
        CREATE TABLE asks_twins_1 PARTITION OF asks_twins DEFAULT;
        INSERT INTO asks_twins SELECT a.* FROM asks a, generate_series(1, 20) WHERE id <= {TWINS};
        UPDATE asks_twins SET label = 'twin';
        INSERT INTO asks_twins SELECT a.* FROM asks a, generate_series(1, 20) WHERE id <= {TWINS};
        ANALYZE asks_twins""")
    partitioned_create(session, "asks_split", "asks", "(id)")
    for kind in [*KINDS, *HARD_KINDS, RILLES]:
        kind_create(session, kind, ROWS.get(kind.name, 1500))
        if kind.name.endswith("pins"):
            # Only a typed column lets a key stand for its point. The rewrite drops dead rows.
            session.rows(f"""ALTER TABLE {kind.name} ALTER k TYPE geometry(Point, 4326);
                             DELETE FROM {kind.name} WHERE id % 11 = 0; ANALYZE {kind.name}""")
        partitioned_create(session, f"{kind.name}_split", kind.name, f"USING gist ({kind.index})")
        loose = f"SELECT * FROM {kind.name} WHERE id <= {LOOSE}"
        session.rows(f"CREATE TABLE {kind.name}_loose AS {loose}; ANALYZE {kind.name}_loose")
        if kind.name in KEYED:
            index = f"USING gist (part, {kind.index})"
            partitioned_create(session, f"{kind.name}_keyed", kind.name, index)
