"""Generated queries of the kinds that the join node takes give PostgreSQL's rows.

GPUGIST_JOINS sets how many there are, and GPUGIST_QUERY runs only the one of that number.
"""

import os
import random

from fused import is_fused, tables_make
from helpers import DEVICES, PARALLEL, SEED, assert_rows, stock_rows, using

JOINS = int(os.environ.get("GPUGIST_JOINS", "150"))
ONLY = os.environ.get("GPUGIST_QUERY")

MORE_TABLES = """
    CREATE TABLE odd AS TABLE trips;
    UPDATE odd SET km = 'NaN', tip = 'NaN', began = '-infinity', day = 'infinity' WHERE id % 97 = 1;
    UPDATE odd SET km = '-0', tip = 1e-9, serial = -2 ^ 63, fleet = repeat(md5(id::text), 99)
      WHERE id % 89 = 2;
    UPDATE odd SET geom = CASE WHEN id % 2 = 0 THEN 'POINT EMPTY' ELSE ST_Buffer(geom, 2, 1) END
      WHERE id % 31 = 3;
    CREATE TABLE split (LIKE trips) PARTITION BY LIST (kind);
    CREATE TABLE split_1 PARTITION OF split FOR VALUES IN (1, 2);
    CREATE TABLE split_2 PARTITION OF split FOR VALUES IN (9);
    CREATE TABLE split_3 PARTITION OF split DEFAULT;
    INSERT INTO split TABLE odd;
    CREATE TABLE changed AS TABLE trips;
    CREATE TABLE loose AS TABLE zones;
    CREATE TABLE none AS TABLE trips LIMIT 0;
    CREATE INDEX ON odd USING gist (geom)"""
TRIPS = [
    *("trips", "trips", "odd", "odd", "split", "changed", "none"),
    "(SELECT * FROM trips UNION ALL SELECT * FROM changed WHERE paid)",
    "(SELECT * FROM odd ORDER BY id LIMIT 40)",
    "(SELECT t.* FROM trips t JOIN zones o ON o.id = t.kind)",
    "(SELECT * FROM split WHERE kind = (SELECT 2))",
    "(SELECT * FROM trips WHERE kind NOT IN (SELECT rank FROM zones WHERE rank > 2))",
]
MATCHES = [
    "ST_Intersects(z.geom, t.geom)",
    "ST_Within(t.geom, z.geom)",
    "ST_Covers(z.geom, t.geom)",
    "ST_DWithin(t.geom, z.geom, 1.5)",
    "ST_Intersects(t.geom, z.geom) AND NOT ST_Contains(z.geom, t.geom)",
    "z.geom && t.geom",
    "ST_Intersects(z.geom, ST_Translate(t.geom, t.kind, 1))",
    "ST_Distance(ST_Centroid(z.geom), t.geom) < 4",
    "t.tip BETWEEN z.id AND z.id + z.rank",
    "t.id < z.id + 3 AND z.id <= t.id + t.kind",
]
ZONES = ["zones", "zones", "zones", "loose", "(SELECT * FROM zones ORDER BY id LIMIT 50)"]
TRIP_TESTS = [
    *("t.kind IN (1, 3, NULL)", "t.kind NOT IN (0, 2)", "t.tip IS NULL", "t.paid", "t.km <= -0.0"),
    *("t.fare > 12.345", "t.tip < t.fare", "t.serial > 0", "t.weight <> 2.5", "t.kind < 2.5"),
    *("t.began >= '2026-03-01'", "t.day < t.began", "t.clock < '12:00'", "t.length > '1 day'"),
    *("t.fleet > 'zone 3'", "t.fleet LIKE '%2'", "t.id % 3 = 0", "t.kind IS DISTINCT FROM 1"),
]
ZONE_TESTS = ["z.rank > 1", "z.rank IS NULL", "z.name <> 'zone 2'", "z.id BETWEEN 20 AND 90"]
PAIR_TESTS = [
    "z.rank < t.kind",
    "z.name = t.fleet",
    "z.name < t.fleet",
    "z.id > t.km",
    "z.id < t.fare",
]
TRIP_SUMS = ["t.id", "t.kind", "t.serial", "t.fare", "t.tip", "t.km", "t.length"]
TRIP_SUMS += ["t.id * t.kind - 1", "t.fare + coalesce(t.tip, 0)", "t.km * t.kind"]
TRIP_KEYS = ["t.kind", "t.fleet", "t.paid", "t.day", "t.weight", "t.clock", "t.began", "t.id"]
ZONE_SUMS, ZONE_KEYS = ["z.id", "z.rank"], ["z.id", "z.rank", "z.name"]


def condition(rng, tests):
    if rng.random() < 0.7:
        return rng.choice(tests)
    both = f"({condition(rng, tests)} {rng.choice(['AND', 'OR'])} {condition(rng, tests)})"
    return rng.choice(["", "NOT "]) + both


def aggregate(rng, tests, sums, keys):
    ordered = [key for key in keys if key != "t.paid"]
    call = rng.choice(
        [
            "count(*)",
            f"count({rng.choice(keys + sums)})",
            f"{rng.choice(['min', 'max'])}({rng.choice(ordered)})",
            *[f"{rng.choice(['sum', 'avg'])}({rng.choice(sums)})"] * 2,
        ]
    )
    return call + f" FILTER (WHERE {condition(rng, tests)})" * (rng.random() < 0.3)


def join_make(rng):
    """Returns the text after FROM; and the tests, sums and keys that the rest may use."""
    trips, zones = f"{rng.choice(TRIPS)} t", f"{rng.choice(ZONES)} z"
    tests = TRIP_TESTS + ZONE_TESTS + PAIR_TESTS
    on = rng.choice(MATCHES) + f" AND {condition(rng, tests)}" * (rng.random() < 0.5)
    exists = rng.choice(["EXISTS", "NOT EXISTS"])
    whole = (tests, TRIP_SUMS + ZONE_SUMS, TRIP_KEYS + ZONE_KEYS)
    nearest = f"""LATERAL (SELECT * FROM zones z WHERE {condition(rng, ZONE_TESTS)}
                    ORDER BY z.geom <-> t.geom LIMIT {rng.choice([1, 3])}) z"""
    return rng.choice(
        [
            *[(f"{trips} JOIN {zones} ON {on} WHERE true", *whole)] * 2,
            (f"{trips} {rng.choice(['LEFT', 'RIGHT'])} JOIN {zones} ON {on} WHERE true", *whole),
            (
                f"{trips} WHERE {exists} (SELECT FROM {zones} WHERE {on})",
                TRIP_TESTS,
                TRIP_SUMS,
                TRIP_KEYS,
            ),
            (
                f"{zones} WHERE {exists} (SELECT FROM {trips} WHERE {on})",
                ZONE_TESTS,
                ZONE_SUMS,
                ZONE_KEYS,
            ),
            # Which of several zones at one distance is the nearest is open.
            (f"{trips} LEFT JOIN {nearest} ON true WHERE true", TRIP_TESTS, TRIP_SUMS, TRIP_KEYS),
        ]
    )


def query_make(rng):
    join, tests, sums, keys = join_make(rng)
    join += f" AND {condition(rng, tests)}" * (rng.random() < 0.4)
    groups = rng.sample(keys, rng.choice([0, 1, 1, 2]))
    if rng.random() < 0.2:
        return f"SELECT {', '.join([*groups, rng.choice(sums)])} FROM {join}"
    calls = [aggregate(rng, tests, sums, keys) for _ in range(rng.randint(1, 4))]
    query = f"SELECT {', '.join(groups + calls)} FROM {join} GROUP BY {', '.join(groups) or '()'}"
    return query + " HAVING count(*) > 2" * (rng.random() < 0.1)


def test_generated_joins(db):
    tables_make(db, trips=2000)
    db.rows(MORE_TABLES)
    db.rows("VACUUM ANALYZE odd, split, changed, none, loose")
    db.rows("UPDATE changed SET kind = 4, fare = -fare WHERE id BETWEEN 300 AND 350")
    fused = 0
    for number in [int(ONLY)] if ONLY else range(JOINS):
        rng = random.Random(f"{SEED} {number}")
        query = query_make(rng)
        settings = {
            "gpugist.device": rng.choice(["cpu", *DEVICES]),
            "work_mem": rng.choice(["64kB", "4MB"]),
            "enable_hashagg": rng.choice(["on", "on", "off"]),
            **rng.choice([{}, {}, {}, PARALLEL]),
        }
        print(number, settings)
        expected = stock_rows(db, query)
        with using(db, settings):
            fused += is_fused(db, query)
            assert_rows(db, query, expected, may_be_empty=True)
    assert ONLY or fused > 0.7 * JOINS
