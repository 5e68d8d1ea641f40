"""A grammar of random queries, whose results do not depend on what SQL leaves open.

A source has the columns of `asks` and is read as `a`. A search of a table `t` takes its operands
from `a`. A relation has two numbers, `u` and `v`. A scalar is a number, and a predicate a truth
value. Each is built from the others, so a new form is one more method in a list of choices.

Three rules keep results certain. A LIMIT follows an order that settles every column, or only its
rows' number is used, or its rows are all alike. An expression fails for an outer row, never for
one of its hits, whose order is open. A filter fails only on pairs that all other conditions accept.
"""

import re
from dataclasses import dataclass, replace

from generator_tables import ASKS, EXACT_FILTERS, HARD_KINDS, KEYED, RILLES, TWINS
from kinds import AWKWARD, KINDS, PLANE_KINDS

OPERAND = re.compile(r"\ba\.(\w+)")
# Text between these marks keeps an expression from failing. Only a query's harmless twin has it.
SAFETY = re.compile("«(.*?)»")
# These mark a distance that rows are ordered by.
ORDERING = re.compile("‹(.*?)›")
POSTGIS_DISTANCE = re.compile(r"k <-> (a\.(?:g|area|edge_pin|geog))")


@dataclass(frozen=True)
class Query:
    marked: str  # a statement that EXPLAIN takes, with the marks above
    then: str = ""  # what reads its result, if it returns none itself
    traits: frozenset = frozenset()  # the forms in it, by which differences are grouped

    @property
    def statement(self):
        return ORDERING.sub(r"\1", SAFETY.sub("", self.marked))

    @property
    def sql(self):
        return f"{self.statement}; {self.then}" if self.then else self.statement

    @property
    def may_fail(self):
        return bool(SAFETY.search(self.marked))

    def harmless(self):
        """The same query, but with no expression that fails."""
        return replace(self, marked=SAFETY.sub(r"\1", self.marked))

    def sorting(self):
        """The same query, but no index can supply its order by distance."""
        return replace(self, marked=ORDERING.sub(r"CASE WHEN t.id > 0 THEN \1 END", self.marked))


@dataclass(frozen=True)
class Scope:
    depth: int  # how much deeper forms may nest
    parameters: tuple = ()  # small integers from enclosing queries
    repeated: bool = False  # whether this runs several times, and so should be small

    def deeper(self, **changes):
        return replace(self, depth=self.depth - 1, **changes)


class Grammar:
    """Makes one query."""

    def __init__(self, rng):
        self.rng = rng
        self.traits = set()
        self.names = 0
        self.may_fail = rng.random() < 0.3

    def pick(self, *choices):
        return self.rng.choice(choices)

    def chance(self, share, trait=None):
        happens = self.rng.random() < share
        if happens and trait:
            self.traits.add(trait)
        return happens

    def form(self, weights, *arguments):
        [method] = self.rng.choices(list(weights), list(weights.values()))
        self.traits.add(method.__name__.replace("_", " "))
        return method(*arguments)

    def name(self, prefix):
        self.names += 1
        return f"{prefix}{self.names}"

    def count(self):
        return self.pick(1, 1, 2, 5, 9, 40)

    def parameter(self, scope):
        return self.rng.choice(scope.parameters or ("1", "2"))

    def failing(self):
        """True, except that it fails for one outer row."""
        return f"1 / (a.id - {self.rng.randint(2, ASKS)}« + 1000») < 2"

    # Searches

    def table(self, wanted=lambda kind: True):
        family = self.pick(PLANE_KINDS, HARD_KINDS, HARD_KINDS, KINDS, KINDS)
        kind = self.rng.choice([*filter(wanted, family)] or [*filter(wanted, HARD_KINDS)])
        suffix = self.pick("", "", "_split", "_keyed" if kind.name in KEYED else "", "_loose")
        self.traits.update({f"table {kind.name}", f"tables{suffix}"} - {"tables"})
        return kind, kind.name + suffix

    def operands(self, text, scope):
        """May make one operand depend on more than its column, with its type unchanged."""
        column = self.rng.choice(OPERAND.findall(text))
        value = f"a.{column}"
        if self.may_fail and self.chance(0.45, "failing operand"):
            value = f"(CASE WHEN {self.failing()} THEN {value} END)"
        elif self.may_fail and self.chance(0.4, "failing sub-select in an operand"):
            value = f"coalesce({value}, (SELECT {column} FROM asks« WHERE id = 1»))"
        elif scope.parameters and self.chance(0.6, "parameter in an operand"):
            other = self.pick("NULL", "NULL", f"(SELECT {column} FROM asks WHERE id = 9)")
            # This cannot fail, so it is also batched beneath a LIMIT.
            mixed = f"a.part <> {self.parameter(scope)}"
            value = f"(CASE WHEN {mixed} THEN {value} ELSE {other} END)"
        elif self.chance(0.15, "computed operand"):
            value = f"(CASE WHEN abs(a.id) % 40 > 0 THEN {value} END)"
        elif self.chance(0.05, "sub-select in an operand"):
            value = f"coalesce({value}, (SELECT {column} FROM asks WHERE id = 2))"
        return re.sub(rf"\ba\.{column}\b", value, text)

    def row_filter(self, table, scope):
        """A condition on `t` that does not use `a`."""
        number = self.parameter(scope)
        if self.chance(0.2, "tableoid"):
            own = self.pick(table, table, f"{table}_1" if table.endswith("_split") else table)
            operator = "<>" if own.endswith(("_split", "_keyed")) else "="
            return f"t.tableoid {operator} '{own}'::regclass"
        if self.chance(0.6 if scope.parameters else 0.15, "sub-select in a filter"):
            return self.pick(
                f"t.id % 100 NOT IN (SELECT id FROM asks b WHERE b.tag <= {number})",
                f"t.tag <> (SELECT max(tag) FROM asks b WHERE b.id <= {number} + 1)",
                f"(t.tag = 0 OR EXISTS (SELECT FROM asks b WHERE b.id = t.tag + {number} * 52))",
            )
        return self.pick("t.id % 50 = 0", "t.tag < 5", f"t.tag <> {number}", "k IS NOT NULL")

    def filters(self, kind, table, scope):
        found = []
        if table != kind.name and self.chance(0.8 if "_keyed" in table else 0.3, "pruning"):
            found.append(f"t.part = {self.pick('a.part', 'a.tag', 'a.id % 4')}")
        if self.chance(0.15):
            found.append(self.pick("t.id <> a.id", "t.tag = a.tag"))
        if self.chance(0.25):
            found.append(self.row_filter(table, scope))
        return found

    def test(self, kind):
        tests = kind.tests + AWKWARD.get(kind.name, ())
        # A constant window lets `t` be the outer side, and then failures follow its order.
        tests = [test for test in tests if not (self.may_fail and "Envelope(0" in test)]
        test = self.rng.choice(tests)
        if kind.name in EXACT_FILTERS:
            if self.chance(0.1, "two index conditions"):
                test += f" AND {self.rng.choice(tests)}"
            if self.chance(0.5, "exact test as a filter"):
                test += f" AND {self.rng.choice(EXACT_FILTERS[kind.name])}"
        if "a.stale" in test:
            self.traits.add("stale operand")
        return test

    def search(self, scope):
        """A table, and a condition that joins it to `a`."""
        kind, table = self.table()
        parts = [self.operands(self.test(kind), scope), *self.filters(kind, table, scope)]
        condition = " AND ".join(parts)
        if self.may_fail and self.chance(0.1, "failing filter"):
            condition += f" AND CASE WHEN {condition} THEN {self.failing()} END"
        return f"{table} t", condition

    def matches(self, scope):
        return "{} WHERE {}".format(*self.search(scope))

    def neighbours(self, scope, ending=None):
        """A sub-select of `v`, which stands for the distance, since ties may give other rows."""
        sparse = self.chance(0.25)
        kind, table = self.table(lambda kind: "sparse" in kind.name if sparse else kind.distances)
        if self.chance(0.01, "table rilles"):
            kind, table = RILLES, RILLES.name
        distance = self.rng.choice(kind.distances)
        loose = table.endswith("_loose")
        if (
            loose
            and (shape := POSTGIS_DISTANCE.fullmatch(distance))
            and self.chance(0.7, "by name")
        ):
            distance = self.pick("ST_Distance(k, {})", "ST_Distance({}, k)").format(shape[1])
        distance = self.operands(distance, scope)
        conditions = self.filters(kind, table, scope)
        narrowed = self.chance(0.8 if sparse else 0.25)
        if narrowed:
            conditions.append(self.test(kind))
        ending = ending or self.pick(
            *[f"LIMIT {self.count()}"] * 3,
            "OFFSET a.tag LIMIT a.id % 5",
            f"LIMIT {self.parameter(scope)}",
            f"FETCH FIRST {self.count()} ROWS WITH TIES",
            *["LIMIT ALL", f", t.id LIMIT {self.count()}"] * narrowed,
            *[f", t.id DESC LIMIT {self.count()}"] * (3 * loose),
            *["LIMIT ALL"] * (4 * narrowed * sparse),
        )
        value = "t.id" if "t.id" in ending else f"hashtext(({distance})::{kind.shown}::text)"
        return f"""SELECT {value} AS v FROM {table} t WHERE {" AND ".join(conditions) or "true"}
                   ORDER BY ‹{distance}› {ending}"""

    # Sources

    def source(self, scope):
        nested = scope.depth > 0
        forms = {
            self.outer_table: 10,
            self.filtered_source: 2 * nested,
            self.limited_source: 1.5 * nested,
            self.source_in_a_cte: 1.5 * nested,
            self.joined_source: 0.5 * nested,
            # Its order follows that of a search, so what fails beneath a LIMIT would be open.
            self.chosen_source: 0.5 * (nested and not self.may_fail),
        }
        return self.form(forms, scope)

    def outer_table(self, scope):
        table = "asks_split" if self.chance(0.3, "outer partitions") else "asks"
        if self.may_fail and self.chance(0.15, "failing outer filter"):
            return f"(SELECT * FROM {table} a WHERE {self.failing()})"
        if scope.repeated or self.chance(0.5):
            low = self.pick("0", self.parameter(scope))
            kept = self.pick(f"tag BETWEEN {low} AND {low} + 2", "id <= 45", f"id % 4 = {low}")
            return f"(SELECT * FROM {table} WHERE {kept})"
        return table

    def filtered_source(self, scope):
        inner = scope.deeper()
        # Where filters can fail, this keeps them from being merged and reordered by their costs.
        fence = " OFFSET 0" if self.may_fail else ""
        return f"(SELECT * FROM {self.source(inner)} a WHERE {self.predicate(inner)}{fence})"

    def limited_source(self, scope):
        limit = self.pick("3", "30", "70", f"10 * {self.parameter(scope)}")
        order = f"ORDER BY {self.pick('id', 'id DESC', 'x, id')} LIMIT {limit}"
        return f"(SELECT * FROM {self.source(scope.deeper())} a {order})"

    def source_in_a_cte(self, scope):
        name = self.name("c")
        halves = " UNION ALL ".join(f"SELECT * FROM {name} WHERE id % 2 = {n}" for n in (0, 1))
        body = f"SELECT * FROM {self.source(scope.deeper())} a"
        return f"({self.cte(name, body)} {self.pick(f'TABLE {name}', halves)})"

    def joined_source(self, scope):
        table, condition = self.search(scope)
        return f"""(SELECT a.* FROM {self.source(scope.deeper())} a JOIN {table} ON {condition}
                    AND t.id % 200 = a.id)"""

    def chosen_source(self, scope):
        inner = self.relation(scope.deeper())
        return f"(SELECT * FROM asks WHERE id IN (SELECT v % {ASKS} FROM ({inner}) r))"

    def cte(self, name, body):
        return f"WITH {name} AS {self.pick('', '', 'MATERIALIZED', 'NOT MATERIALIZED')} ({body})"

    # Predicates and scalars of `a`

    def predicate(self, scope):
        found = self.pick(
            "EXISTS (SELECT FROM {})",
            "EXISTS (SELECT FROM {})",
            "NOT EXISTS (SELECT FROM {})",
            "a.tag IN (SELECT t.tag FROM {})",
            "(SELECT count(*) FROM {}) > 2",
        ).format(self.matches(scope))
        if scope.depth > 0 and self.chance(0.15, "two predicates"):
            both = "CASE WHEN {} THEN {} END" if self.may_fail else "({} AND {})"
            return self.pick(both, "({} OR {})").format(found, self.predicate(scope.deeper()))
        return f"(a.id % 3 = 0 OR {found})" if self.chance(0.2) else found

    def scalar(self, scope):
        forms = {
            self.aggregate_of_matches: 6,
            self.nearest_scalar: 2,
            self.predicate_as_a_number: 1,
            self.conditional_scalar: 2 * (scope.depth > 0),
        }
        return self.form(forms, scope)

    def aggregate_of_matches(self, scope):
        aggregate = self.pick("count(*)", "count(*)", "sum(t.id)", "max(t.id)")
        return f"(SELECT {aggregate} FROM {self.matches(scope)})"

    def nearest_scalar(self, scope):
        if self.chance(0.5):
            return f"({self.neighbours(scope, self.pick('LIMIT 1', 'OFFSET 3 LIMIT 1'))})"
        return f"hashtext(ARRAY({self.neighbours(scope)})::text)"

    def predicate_as_a_number(self, scope):
        return f"({self.predicate(scope)})::int"

    def conditional_scalar(self, scope):
        inner = scope.deeper()
        if self.chance(0.3):
            return f"coalesce(nullif({self.scalar(inner)}, 0), {self.scalar(inner)})"
        return f"CASE WHEN a.tag < {self.count()} THEN {self.scalar(inner)} END"

    # Relations

    def relation(self, scope):
        nested = scope.depth > 0
        forms = {
            self.join: 5,
            self.counted_join: 4,
            self.semi_join: 2,
            self.scalar_for_each_row: 3,
            self.lateral_join: 2,
            self.nearest_join: 4,
            self.array_scan: 3 if scope.parameters else 1,
            self.lone_scan: 0.5,
            self.limit_of_equal_rows: 4 if scope.parameters else 0.3,
            self.unordered_limit: (12 if self.may_fail else 2) * nested,
            self.ordered_limit: 2 * nested,
            self.hash_join: (6 if self.may_fail else 2) * nested,
            self.grouped: 1.5 * nested,
            self.set_operation: 1 * nested,
            self.correlated: 6 * (nested and len(scope.parameters) < 2),
            self.cte_with_two_readers: (5 if self.may_fail else 1.5) * nested,
        }
        return self.form(forms, scope)

    def joined(self, scope):
        table, condition = self.search(scope)
        return f"{self.source(scope)} a {self.pick('', '', 'LEFT')} JOIN {table} ON {condition}"

    def join(self, scope):
        return f"SELECT a.id AS u, t.id AS v FROM {self.joined(scope)}"

    def counted_join(self, scope):
        key = self.pick("0", "a.id", "a.tag")
        grouping = "" if key == "0" else "GROUP BY 1"
        return f"SELECT {key} AS u, count(*) AS v FROM {self.joined(scope)} {grouping}"

    def semi_join(self, scope):
        source = self.source(scope)
        return f"SELECT a.id AS u, a.tag AS v FROM {source} a WHERE {self.predicate(scope)}"

    def scalar_for_each_row(self, scope):
        scalar, source = self.scalar(scope), self.source(scope)
        if self.chance(0.2):
            return f"SELECT a.tag AS u, sum({scalar}) AS v FROM {source} a GROUP BY 1"
        return f"SELECT a.id AS u, {scalar} AS v FROM {source} a"

    def lateral(self, scope, inner):
        join = self.pick("JOIN", "JOIN", "LEFT JOIN")
        return (
            f"SELECT a.id AS u, s.v FROM {self.source(scope)} a {join} LATERAL ({inner}) s ON true"
        )

    def lateral_join(self, scope):
        inner = self.pick(
            "SELECT count(*) + min(t.id) AS v FROM {}",
            "SELECT count(DISTINCT t.tag) AS v FROM {}",
            f"SELECT t.id AS v FROM {{}} ORDER BY t.id LIMIT {self.count()}",
            f"SELECT 1 AS v FROM {{}} LIMIT {self.count()}",
        )
        return self.lateral(scope, inner.format(self.matches(scope)))

    def nearest_join(self, scope):
        return self.lateral(scope, self.neighbours(scope))

    def array_scan(self, scope):
        kind, table = self.table(lambda kind: kind.array)
        operator, column = kind.array.split()
        source = self.source(replace(scope, parameters=self.pick((), scope.parameters)))
        return f"""SELECT t.tag AS u, t.id AS v FROM {table} t
                   WHERE k {operator} ANY (ARRAY(SELECT {column} FROM {source} a))
                   AND {self.row_filter(table, scope)}"""

    def lone_matches(self, scope):
        kind, table = self.table()
        row = f"{self.rng.randrange(0, ASKS - 9, 3)} + {self.parameter(scope)}"
        test = OPERAND.sub(rf"(SELECT \1 FROM asks WHERE id = {row})", self.test(kind))
        return f"{table} t WHERE {test} AND {self.row_filter(table, scope)}"

    def lone_scan(self, scope):
        return f"SELECT t.tag AS u, t.id AS v FROM {self.lone_matches(scope)}"

    def limit_of_equal_rows(self, scope):
        return f"""SELECT a.id AS u, {self.scalar(scope)} AS v FROM asks_twins a
                   WHERE a.id = {self.rng.randint(1, TWINS)} LIMIT {self.pick(5, 25, 30, 35)}"""

    def unordered_limit(self, scope):
        inner = self.relation(scope.deeper())
        if self.chance(0.25):
            return f"SELECT 0 AS u, EXISTS (SELECT FROM ({inner}) r WHERE v % 2 = 1)::int AS v"
        rows = self.count() * self.pick(1, 5, 1100)
        # The test of `v` makes PostgreSQL compute it, and is always true.
        return f"""SELECT 0 AS u, count(*) FILTER (WHERE v IS DISTINCT FROM 0.5) AS v
                   FROM (SELECT v FROM ({inner}) r LIMIT {rows}) r"""

    def hash_join(self, scope):
        """Its table may prove empty, and then it takes at most one row of the relation."""
        keys = f"SELECT id FROM asks WHERE id % 7 = {self.pick(self.parameter(scope), '1', '7')}"
        return f"""SELECT u, v FROM (SELECT * FROM ({self.relation(scope.deeper())}) r
                   OFFSET 0) r
                   JOIN ({keys}) h ON h.id = u % {ASKS}"""

    def ordered_limit(self, scope):
        order = self.pick("u, v", "u DESC, v", "v, u")
        return f"""SELECT u, v FROM ({self.relation(scope.deeper())}) r ORDER BY {order}
                   OFFSET {self.pick(0, 0, 7)} LIMIT {self.count()}"""

    def grouped(self, scope):
        aggregate = self.pick("count(*)", "sum(v)", "count(DISTINCT v)")
        return f"SELECT u, {aggregate} AS v FROM ({self.relation(scope.deeper())}) r GROUP BY 1"

    def set_operation(self, scope):
        inner = scope.deeper(repeated=True)
        operation = self.pick("UNION ALL", "UNION ALL", "UNION", "EXCEPT ALL")
        return f"({self.relation(inner)}) {operation} ({self.relation(inner)})"

    def correlated(self, scope):
        name = self.name("o")
        rows = self.pick(
            "(VALUES (1), (2), (3))", "(VALUES (2), (0), (2))", "generate_series(0, 2)"
        )
        inner = self.relation(
            scope.deeper(parameters=(*scope.parameters, f"{name}.r"), repeated=True)
        )
        if self.chance(0.5):
            return f"""SELECT {name}.r AS u, (SELECT count(*) + sum(v) FROM ({inner}) r) AS v
                       FROM {rows} {name} (r)"""
        return f"SELECT u + 1000 * {name}.r AS u, v FROM {rows} {name} (r), LATERAL ({inner}) s"

    def cte_with_two_readers(self, scope):
        name = self.name("c")
        readers = [
            f"EXISTS (SELECT FROM {name})::int",
            f"EXISTS (SELECT FROM {name} WHERE v > 3)::int",
            f"(SELECT count(*) FROM (SELECT FROM {name} LIMIT {self.count()}) r)",
            f"(SELECT count(*) FROM {name})",
            f"(SELECT sum(v) FROM {name})",
        ]
        both = self.pick("CASE WHEN {} > 0 THEN -1 ELSE {} END", "coalesce({}, {})", "{} + {}")
        value = both.format(*self.rng.sample(readers, 2))
        return f"{self.cte(name, self.relation(scope.deeper()))} SELECT 0 AS u, {value} AS v"

    # Statements, each with what then reads its result

    def statement(self, scope):
        forms = {
            self.select: 80,
            self.cursor: 12 if self.may_fail else 4,
            self.create_table: 4,
            self.update_inner: 2,
            self.change_outer: 3,
            self.row_locks: 2,
        }
        return self.form(forms, scope)

    def select(self, scope):
        return self.relation(scope), ""

    def cursor(self, scope):
        moved = f"MOVE {self.count()} IN c"
        options = [("", moved), ("", "FETCH ALL c"), ("SCROLL", f"{moved}; MOVE FIRST c; {moved}")]
        scroll, then = self.rng.choice(options)
        return f"DECLARE c {scroll} CURSOR FOR {self.relation(scope)}", then

    def create_table(self, scope):
        if self.chance(0.6, "whole rows"):
            rows = f"SELECT * FROM {self.lone_matches(scope)}"
            return f"CREATE TABLE copied AS {rows}", "SELECT id FROM copied"
        return f"CREATE TABLE copied AS {self.relation(scope)}", "TABLE copied"

    def update_inner(self, scope):
        table, condition = self.search(scope)
        return (
            f"""UPDATE {table} SET tag = t.tag + 1 FROM {self.source(scope)} a WHERE {condition}
                AND t.id % 5 = 0 RETURNING t.id, t.tag""",
            "",
        )

    def change_outer(self, scope):
        table = self.pick("asks", "asks_split")
        if self.chance(0.5):
            return f"DELETE FROM {table} a WHERE {self.predicate(scope)} RETURNING id", ""
        change = f"UPDATE {table} a SET label = {self.scalar(scope)} WHERE id % 3 = 1"
        return f"{change} RETURNING id, label", ""

    def row_locks(self, scope):
        table, condition = self.search(scope)
        return f"SELECT a.id, t.id FROM asks a JOIN {table} ON {condition} FOR UPDATE OF t", ""


def query_make(rng):
    grammar = Grammar(rng)
    text, then = grammar.statement(Scope(depth=rng.choice([1, 1, 2, 2, 3])))
    return Query(re.sub(r"\s*\n\s*", " ", text), then, frozenset(grammar.traits))


def settings_make(rng, devices):
    """For the planner, which both runs get and half of the queries leave alone; and for gpugist."""
    planner = {
        "enable_seqscan": "off",
        "enable_hashjoin": rng.choice(["on", "off", "off"]),
        "enable_mergejoin": "off",
        "enable_sort": rng.choice(["on", "off"]),
        "enable_bitmapscan": rng.choice(["on", "off"]),
        "enable_indexonlyscan": rng.choice(["on", "off"]),
        "enable_hashagg": rng.choice(["on", "off"]),
        "enable_memoize": rng.choice(["on", "off"]),
        "work_mem": rng.choice(["64kB", "4MB", "4MB"]),
    }
    device = rng.choice(["cpu", "cpu", "auto", *devices])
    return rng.choice([planner, {}]), {
        "gpugist.mode": rng.choice(["force", "force", "force", "auto"]),
        "gpugist.device": device,
        "gpugist.batch_size": rng.choice([33, 100000, 100000] + [1, 4] * (device == "cpu")),
        "gpugist.enable_join": rng.choice(["on", "off"]),
    }
