"""Runs the SQL of the README and the manual, and checks what each page says of it.

A page's `sql` blocks run in order.  The README starts with an empty database, and each other page
with the sample tables of docs/queries.md.  A comment on the line before a block
names one of CLAIMS, which must then hold of each statement in it.
"""

import re

import pytest

from cluster import throwaway_cluster
from helpers import PROJECT, using

PAGES = ["README.md", *sorted(f"docs/{path.name}" for path in PROJECT.glob("docs/*.md"))]
SAMPLE_PAGE = "docs/queries.md"
BLOCK = re.compile(r"^(?:<!-- (.*) -->\n)?```sql\n((?s:.*?))^```\n(?:\n```\n((?s:.*?))^```)?", re.M)


def blocks_of(page):
    """Returns each block's claim, its SQL, and the output that is shown after it."""
    text = (PROJECT / page).read_text()
    blocks = BLOCK.findall(text)
    assert len(blocks) == text.lower().count("```sql"), f"{page} has a block that would not be run"
    return blocks


def statements_of(sql):
    statement = ""
    for line in sql.splitlines(keepends=True):
        statement += "" if line.startswith("--") else line
        if re.search(r";\s*(--.*)?$", line) and statement.count("$$") % 2 == 0 and statement:
            yield statement.strip()
            statement = ""
    assert not statement.strip(), f"This has no semicolon: {statement}"


def verdicts(session, statement, stage):
    query = "SELECT batched FROM gpugist.why_stages(%s) WHERE stage = %s"
    return {batched for (batched,) in session.rows(query, statement, stage)}


def counted_nodes(session, statement):
    """With a route named, nothing goes to the stock scan because of how long something took."""
    with using(session, {"gpugist.device": "cpu"}):
        session.rows("BEGIN")
        nodes = session.plan_nodes(statement)
        session.rows("ROLLBACK")
    return [node for node in nodes if "Probes" in node]


def is_batched(session, statement):
    nodes = counted_nodes(session, statement)
    return (
        verdicts(session, statement, "search") == {True}
        and sum(node["Probes"] - 2 * node["Stock Probes"] for node in nodes) > 0
    )


def has_join_node(session, statement):
    names = [node["Custom Plan Provider"] for node in counted_nodes(session, statement)]
    return "GpuGistJoin" in names and verdicts(session, statement, "search") == {True}


CLAIMS = {
    "batched": is_batched,
    "not batched": lambda *asked: verdicts(*asked, "search") == {False},
    "join node": has_join_node,
    "kernel test": lambda *asked: (
        verdicts(*asked, "exact test") == {True}
        and sum(node["Kernel Pairs"] - node["Exact Pairs"] for node in counted_nodes(*asked)) > 0
    ),
    "fused aggregate": lambda *asked: (
        verdicts(*asked, "aggregate") == {True}
        and any(n.get("Fused Aggregates") or n.get("Counts Only") for n in counted_nodes(*asked))
    ),
}


def assert_shown(rows, output):
    """Plans differ among versions, so of those only gpugist's nodes are compared."""
    lines = [line for row in rows for cell in row if type(cell) is str for line in cell.split("\n")]
    if "GpuGist" in output:
        assert set(re.findall(r"GpuGist\w+", output)) == set(re.findall(r"GpuGist\w+", str(lines)))
    else:
        assert lines and not [line for line in lines if line not in output], lines


def block_run(session, claim, sql, output):
    for statement in statements_of(sql):
        if claim in CLAIMS:
            query = re.sub(r"^EXPLAIN( \(.*?\)| ANALYZE)?\s", "", statement)
            assert CLAIMS[claim](session, query), f"Not as claimed ({claim}): {statement}"
        rows = session.rows(statement)
    assert claim in ("", "output", *CLAIMS), claim
    if claim == "output" or "GpuGist" in output:
        assert_shown(rows, output)


@pytest.fixture(scope="module")
def cluster():
    settings = {"shared_preload_libraries": "gpugist", "gpugist.allowed_devices": "none"}
    with throwaway_cluster({**settings, "fsync": "off", "autovacuum": "off"}) as running:
        session = running.connect()
        session.rows("CREATE DATABASE empty")
        session.rows("""CREATE SCHEMA postgis; CREATE EXTENSION postgis SCHEMA postgis;
                        CREATE EXTENSION gpugist""")
        yield running


@pytest.mark.parametrize(
    "page", [page for page in PAGES if "```sql" in (PROJECT / page).read_text()]
)
def test_a_page_s_sql_runs_and_is_batched_where_it_says_so(cluster, page):
    session = cluster.connect("empty" if page == "README.md" else "postgres")
    if page != "README.md":
        session.rows("""DROP SCHEMA public CASCADE; CREATE SCHEMA public;
                        SET search_path = public, postgis; SELECT setseed(0.5)""")
    sample = [] if page in ("README.md", SAMPLE_PAGE) else blocks_of(SAMPLE_PAGE)[:1]
    try:
        for block in sample + blocks_of(page):
            block_run(session, *block)
    finally:
        session.close()
        admin = cluster.connect()
        admin.rows("ALTER SYSTEM RESET ALL")
        admin.rows("SELECT pg_reload_conf()")


def anchors_of(path):
    headings = re.findall(r"^#+ (.*)", path.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    source = PROJECT / page
    for name, anchor in re.findall(r"\]\(([^):#]*)(?:#([^)]*))?\)", source.read_text()):
        target = source.parent / name if name else source
        assert target.exists() and (not anchor or anchor in anchors_of(target)), (name, anchor)
