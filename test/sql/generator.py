"""Seeded queries of every shape, whose rows do not depend on what SQL leaves open."""

from kinds import AWKWARD, KINDS, PLANE_KINDS, asks_create, kind_create

# {A} is the outer table and {T} the inner; {P} tests, {F} filters and {D} measures; {K} is a count.
SEARCHES = [
    "SELECT a.id, t.id FROM {A} a JOIN {T} t ON {P} AND {F}",
    "SELECT a.id, t.id FROM {A} a LEFT JOIN {T} t ON {P} AND {F}",
    "SELECT a.id, count(*) FROM {A} a JOIN {T} t ON {P} GROUP BY 1",
    "SELECT a.tag, count(*) FROM {A} a LEFT JOIN {T} t ON {P} GROUP BY 1",
    "SELECT count(*) FROM {A} a JOIN {T} t ON {P} AND {F}",
    "SELECT a.id, (SELECT count(*) FROM {T} t WHERE {P}) FROM {A} a",
    "SELECT a.id FROM {A} a WHERE EXISTS (SELECT FROM {T} t WHERE {P} AND {F})",
    "SELECT a.id FROM {A} a WHERE NOT EXISTS (SELECT FROM {T} t WHERE {P} AND {F})",
    "SELECT a.id FROM {A} a WHERE a.id % 3 = 0 OR EXISTS (SELECT FROM {T} t WHERE {P} AND {F})",
    "SELECT a.id, a.tag IN (SELECT tag FROM {T} t WHERE {P}) FROM {A} a",
    "SELECT a.id, (SELECT sum(t.id) FROM {T} t WHERE {P} AND {F}) FROM {A} a",
    "SELECT a.tag, sum((SELECT max(t.id) FROM {T} t WHERE {P})) FROM {A} a GROUP BY 1",
    """SELECT a.id, CASE WHEN a.tag < {K} THEN ARRAY(SELECT t.id FROM {T} t WHERE {P}
       ORDER BY 1) END FROM {A} a""",
    """SELECT a.id, s.* FROM {A} a, LATERAL (SELECT count(*), min(t.id) FROM {T} t WHERE {P}
       AND {F}) s""",
    """SELECT a.id, s.* FROM {A} a, LATERAL (SELECT t.id FROM {T} t WHERE {P} ORDER BY t.id
       LIMIT {K}) s""",
    """SELECT a.id, count(*) FROM {A} a, LATERAL (SELECT FROM {T} t WHERE {P} AND {F}
       LIMIT {K}) s GROUP BY 1""",
    "SELECT a.id, t.id FROM {A} a JOIN {T} t ON {P} AND t.part = a.part",
    """SELECT a.id, t.id, o.id FROM {A} a JOIN {T} t ON {P} AND t.id % 9 = 0 JOIN asks o
       ON o.id = t.id""",
    "SELECT count(*) FROM (SELECT FROM {A} a JOIN {T} t ON {P} LIMIT 20 * {K}) s",
    """SELECT s, (SELECT count(*) FROM {A} a WHERE a.tag = s AND EXISTS (SELECT FROM {T} t
       WHERE {P})) FROM generate_series(0, 2) s""",
    "UPDATE {T} t SET tag = t.tag + 1 FROM {A} a WHERE {P} AND {F} RETURNING t.id, t.tag",
    "DELETE FROM {A} a WHERE NOT EXISTS (SELECT FROM {T} t WHERE {P}) RETURNING a.id",
    "SELECT a.id, t.id FROM {A} a JOIN {T} t ON {P} AND {F} FOR UPDATE OF t",
]
NEAREST = [
    """SELECT a.id, s.* FROM {A} a, LATERAL (SELECT {R} FROM {T} t WHERE {F} ORDER BY {D}
       LIMIT {K}) s""",
    """SELECT a.id, s.* FROM {A} a LEFT JOIN LATERAL (SELECT {R} FROM {T} t WHERE {P}
       ORDER BY {D} LIMIT {K}) s ON true""",
    """SELECT a.id, ARRAY(SELECT {R} FROM {T} t WHERE {F} ORDER BY {D} OFFSET a.tag
       LIMIT a.id % 5) FROM {A} a""",
    "SELECT a.id, (SELECT {R} FROM {T} t WHERE k IS NOT NULL ORDER BY {D} LIMIT 1) FROM {A} a",
    """SELECT a.id, s.* FROM {A} a, LATERAL (SELECT {R} FROM {T} t
       ORDER BY {D} FETCH FIRST {K} ROWS WITH TIES) s""",
    """SELECT a.id, s.* FROM {A} a, LATERAL (SELECT t.id FROM {T} t WHERE {F} ORDER BY {D}, t.id
       LIMIT {K}) s WHERE a.id < 40""",
    """SELECT a.id, s.* FROM {A} a, LATERAL (SELECT {R} FROM {T} t WHERE t.part = a.part
       ORDER BY {D} LIMIT {K}) s""",
    """UPDATE {A} a SET label = (SELECT {R} FROM {T} t ORDER BY {D} OFFSET {K}
       LIMIT 1) RETURNING id, label""",
]
ARRAY = "SELECT t.id FROM {T} t WHERE k {O} ANY (ARRAY(SELECT {C} FROM {A} a WHERE a.tag < {K}))"
FILTERS = ["true", "true", "t.id <> a.id", "t.tag = a.tag", "t.id % 50 = 0", "t.tag < 5"]


def split_create(session, name, index=None):
    session.rows(f"CREATE TABLE {name}_split (LIKE {name}) PARTITION BY LIST (part)")
    for part in range(3):
        session.rows(f"CREATE TABLE {name}_{part} PARTITION OF {name}_split FOR VALUES IN ({part})")
    session.rows(f"INSERT INTO {name}_split SELECT * FROM {name}")
    if index:
        session.rows(f"CREATE INDEX ON {name}_split USING gist ({index})")
    session.rows(f"VACUUM ANALYZE {name}_split")


def tables_create(session):
    asks_create(session)
    split_create(session, "asks")
    for kind in KINDS:
        kind_create(session, kind)
        split_create(session, kind.name, kind.index)


def query_make(rng):
    kind = rng.choice(rng.choice([PLANE_KINDS, KINDS, KINDS]))
    shapes = NEAREST if kind.distances and rng.random() < 0.45 else SEARCHES
    shape = ARRAY if kind.array and rng.random() < 0.05 else rng.choice(shapes)
    distance = rng.choice(kind.distances or ("",))
    operator, _, column = kind.array.partition(" ")
    return shape.format(
        A=rng.choice(["asks", "asks", "asks_split"]),
        T=kind.name + rng.choice(["", "", "_split"]),
        P=rng.choice(kind.tests + AWKWARD.get(kind.name, ())),
        F=rng.choice(FILTERS),
        K=rng.choice([1, 1, 2, 5, 9, 40]),
        D=distance,
        R=f"({distance})::{kind.shown}",
        O=operator,
        C=column,
    )


def settings_make(rng, devices):
    """For the planner, which both runs get; and for gpugist."""
    planner = {
        "enable_seqscan": "off",
        "enable_hashjoin": rng.choice(["on", "off", "off"]),
        "enable_mergejoin": "off",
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
