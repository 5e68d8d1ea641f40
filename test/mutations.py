"""Takes each rule of "Staying right under writes" out of a copy of the project, and checks that
the tests of that rule then fail.  Arguments choose mutations by a part of their names.
"""

import argparse
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

PROJECT = Path(__file__).resolve().parents[1]
CACHE, VIEW, VISIBILITY = "src/tree/cache.c", "src/tree/view.c", "src/tree/visibility.c"
FETCH, SEARCH, SHARED = "src/table/fetch.c", "src/search/search.c", "src/refine/shared.c"
RUN, PAGES = "src/columns/shared_run.c", "src/columns/heap_pages.c"
SEGMENT, HOLDER = "src/columns/segment.c", "src/columns/holder.c"
SCAN = "src/columns/heap_segments.c"


class Mutation(NamedTuple):
    name: str
    tests: str  # as for pytest -k; every test that it selects must fail
    edits: list[tuple[str, str, str]]  # a file, text that it has once, and what replaces that


NO_FILE = (
    VIEW,
    "view->key.block = known->block;",
    "view->key.block = known->block, view->key.file = 0;",
)
NO_XMIN = (VIEW, "class_row_xmin(index)", "0")
VERSIONS = ("src/tree/cache.h", "a.lsn == b.lsn && a.lower == b.lower")

MUTATIONS = [
    Mutation("1: no file in an image's key", "twin_indexes", [NO_FILE]),
    Mutation("1: no xmin in an image's key", "a_database_made_again", [NO_XMIN]),
    Mutation("1: a rebuild keeps its images", "rebuilds- and unlogged", [NO_FILE, NO_XMIN]),
    Mutation(
        "1: images outlive a crash",
        "kill_under_process_1 and waiting",
        [
            (
                CACHE,
                "\tcache_create();\n\tcache.lock =",
                "\tif (!cache.lock) cache_create();\n\tcache.lock =",
            )
        ],
    ),
    Mutation("2: LSNs are not compared", "changed_page-", [(*VERSIONS, "a.lower == b.lower")]),
    Mutation(
        "3: a split since the parent is not followed",
        "splits- or deleted_pages-",
        [(VIEW, " || known->parent_lsn < GistPageGetNSN(page)", "")],
    ),
    Mutation(
        "3: a right link does not pass the parent's LSN on",
        "splits-",
        [(VIEW, "split_to, page.parent_lsn,", "split_to, page.version.lsn,")],
    ),
    Mutation(
        "3: an unfinished split is not followed",
        "left_unfinished",
        [(VIEW, "GistFollowRight(page) || ", "")],
    ),
    Mutation(
        "3: a deleted page's right link is not followed",
        "deleted_pages-",
        [(VIEW, "split_to = split ?", "split_to = split && !GistPageIsDeleted(page) ?")],
    ),
    Mutation(
        "3: a deleted page is read",
        "deleted_pages-",
        [
            (
                VIEW,
                "counts. */\n\tuint32 lines = GistPageIsDeleted(page) ? 0 : ",
                "*/ uint32 lines = ",
            )
        ],
    ),
    Mutation(
        "3: a page that is read again keeps its children",
        "eviction- or pieces-",
        [(VIEW, " || !page_version_equal(known->version, version)", "")],
    ),
    Mutation(
        "4: pinned images are evicted",
        "pins-keys",
        [
            (
                CACHE,
                "unpinned = entry_id(entry) << PIN_BITS",
                "unpinned = pg_atomic_read_u64(&entry->state)",
            ),
            (CACHE, "return (pg_atomic_read_u64(&entry->state) & PIN_MASK) == 0;", "return true;"),
        ],
    ),
    Mutation(
        "4: a search gets no private image from a full cache",
        "pins-keys",
        [
            (
                VIEW,
                "\tcopy = MemoryContextAlloc(",
                '\telog(ERROR, "no room");\n\tcopy = MemoryContextAlloc(',
            )
        ],
    ),
    Mutation(
        "4: pins outlast a batch",
        "an_idle_cursor_pins_nothing",
        [(SEARCH, "search->tree->methods->unpin(search->tree);", "")],
    ),
    Mutation(
        "4: pins outlast an abort",
        "an_interrupted_search and cpu",
        [(SEARCH, "\ttree->methods->unpin(tree);", "")],
    ),
    Mutation(
        "5: rows are not tested against the snapshot",
        "heap_rows-",
        [(FETCH, "all_visible && ItemIdIsNormal(line)", "ItemIdIsNormal(line)")],
    ),
    Mutation(
        "6: the leaf is not confirmed after the map",
        "visibility_map-",
        [(VIEW, "return page_version_equal(view->pages[node].version, version);", "return true;")],
    ),
    Mutation(
        "6: a count does not ask the map about a leaf's rows",
        "visibility_map-geometry",
        [
            (
                VISIBILITY,
                "if (visible == 0 || !view_confirm(view, node))",
                "visible = leaf->count;\n\tif (false)",
            )
        ],
    ),
    Mutation(
        "8: entries are marked dead on a leaf that has changed",
        "dead_marks-",
        [(VIEW, "if (!page_version_equal(view->pages[node].version, version))", "if (false)")],
    ),
    Mutation(
        "7: index pages are not locked",
        "serializable-",
        [(VIEW, "PredicateLockPage(view->index, known->block, view->snapshot);", "")],
    ),
    Mutation(
        "7: skipped heap pages are not locked",
        "serializable- and not rows",
        [(VISIBILITY, "PredicateLockPage(visibility->heap, hit->block, view->snapshot);", "")],
    ),
    Mutation(
        "7: rows on all-visible pages are not locked",
        "serializable-rows",
        [(FETCH, "!IsolationIsSerializable()", "true")],
    ),
    Mutation(
        "7: idx_scan stops counting",
        "index_statistics_keep_counting",
        [("src/executor/pipeline.c", "numscans) += resumes ?", "numscans) += true ?")],
    ),
    Mutation(
        "9: no xmin in a toasted value's name",
        "given_out_again",
        [(SHARED, "HeapTupleHeaderGetRawXmin(chunk->t_data)", "FirstNormalTransactionId")],
    ),
    Mutation(
        "9: a value's bytes are not compared",
        "old_ones and vertex and row",
        [(SHARED, "VARSIZE_ANY(DatumGetPointer(value))) == 0", "0) == 0")],
    ),
    Mutation(
        "10: no file in a run's name",
        "twin_tables",
        [(RUN, "\treturn !TransactionIdIs", "\tname->file = 0;\n\treturn !TransactionIdIs")],
    ),
    Mutation(
        "10: no xmin in a run's name",
        "file_number_that_is_used_again",
        [(RUN, "class_row_xmin(table)", "FrozenTransactionId")],
    ),
    Mutation(
        "10: a table without LSNs shares",
        "without_lsns",
        [(RUN, "!RelationIsPermanent(table) || ", "")],
    ),
    Mutation(
        "10: a table shares in the transaction that made it",
        "loaded_twice",
        [(RUN, "!TransactionIdIsCurrentTransactionId(name->class_xmin)", "true")],
    ),
    Mutation(
        "11: a page is listed after its bit was cleared",
        "column_listing",
        [(RUN, "if (page_is_all_visible(heap->table, map, buffer))", "if (true)")],
    ),
    Mutation(
        "11: the bits are not compared",
        "column_map-whole-cpu",
        [(RUN, "memcmp(&head->pages, &map->pages, sizeof(PageSet)) != 0", "false")],
    ),
    Mutation(
        "11: the stamp is not compared",
        "column_map-whole-cpu or column_stamps or cuts_off or standby_and_its_promotion",
        [(RUN, "stamps_agree(head, map) && ", "")],
    ),
    Mutation(
        "11: the heap pages' LSNs are not compared",
        "column_map-whole-cpu or column_stamps or cuts_off or standby_and_its_promotion",
        [(RUN, "BufferGetLSNAtomic(buffer) == directory->pages[i].lsn", "true")],
    ),
    Mutation(
        "12: no directory in a column's name",
        "column_map-whole-cpu or column_lines",
        [
            (HOLDER, "(PageVersion){name.version}, pin))", "(PageVersion){0}, pin))"),
            (
                HOLDER,
                "(PageVersion){name.version}, &pin->image);",
                "(PageVersion){0}, &pin->image);",
            ),
        ],
    ),
    Mutation(
        "12: a column is read at the lines that its page has now",
        "column_lines",
        [
            (
                SEGMENT,
                "directory_lines(directory, page),",
                "({ DirectoryDraft now = draft_start(1); heap_page_list_all(buffer, &now);"
                "directory_lines(draft_finish(&now), now.directory->pages); }),",
            )
        ],
    ),
    Mutation(
        "12: a holder does not pin",
        "column_pins",
        [(HOLDER, "\tcache_spare(pin);", "\tcache_let_go(&holder->pins[--holder->pin_count]);")],
    ),
    Mutation(
        "12: a holder's pins outlast it",
        "an_interrupted_join",
        [(HOLDER, "cache_let_go(&holder->pins[--holder->pin_count]);", "holder->pin_count--;")],
    ),
    Mutation(
        "12: a role is charged for each pin of one image",
        "charged_once",
        [(CACHE, "quota_joint_make(&entry->joint, entry->bytes)", "false")],
    ),
    Mutation(
        "13: other pages are not tested against the snapshot",
        "column_snapshot",
        [(PAGES, "kept += seen;", "kept++;")],
    ),
    Mutation(
        "14: the table is not locked",
        "column_serializable",
        [(SCAN, "PredicateLockRelation(table, snapshot);", "")],
    ),
    Mutation(
        "14: other pages are not checked for conflicts",
        "column_serializable or column_locked_page",
        [(PAGES, "if (checks_conflicts)", "if (false)")],
    ),
    Mutation(
        "14: a serializable scan goes by the map",
        "column_locked_page",
        [(RUN, " && !IsolationIsSerializable()", "")],
    ),
]


def pytest_lines(copy, pattern, *arguments):
    """Builds the copy, runs pytest, and returns what the pattern finds at the starts of lines."""
    command = ["tools/sandbox", sys.executable, "-m", "pytest", "-q", *arguments]
    done = subprocess.run(command, cwd=copy, capture_output=True, text=True, check=False)
    found = re.findall(f"^{pattern}", done.stdout, re.M)
    if not found:
        sys.exit(f"No test ran for {arguments[-1]}:\n{done.stdout}{done.stderr}")
    return found


def outcomes(copy, *selection):
    pattern = r"(PASSED|FAILED|ERROR) test/\S+::(\w+(?:\[.*?\])?)"
    return pytest_lines(copy, pattern, "-rA", "--tb=no", *selection)


def is_caught(copy, mutation):
    originals = {file: (copy / file).read_text() for file, _, _ in mutation.edits}
    for file, old, new in mutation.edits:
        text = (copy / file).read_text()
        if text.count(old) != 1:
            sys.exit(f"Rule {mutation.name}: {file} no longer has this once: {old}")
        (copy / file).write_text(text.replace(old, new))
    # Each has a cluster of its own, as a broken library can leave the shared cache damaged.
    tests = pytest_lines(copy, r"test/\S+::.*", "--collect-only", "-k", mutation.tests)
    found = [outcome for test in tests for outcome in outcomes(copy, test)]
    for file, text in originals.items():
        (copy / file).write_text(text)

    failed = {test for outcome, test in found if outcome == "FAILED"}
    missed = {test for _, test in found} - failed
    print(
        f"Rule {mutation.name}: {len(failed)} fail", *(f"NOT {test}" for test in missed), sep=", "
    )
    return not missed


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=[""])
    names = parser.parse_args().names
    chosen = [each for each in MUTATIONS if any(name in each.name for name in names)]
    if not chosen:
        parser.error("no mutation has such a name")
    sys.stdout.reconfigure(line_buffering=True)

    with tempfile.TemporaryDirectory(prefix="gpugist.") as folder:
        copy = Path(shutil.copytree(PROJECT, f"{folder}/project", symlinks=True))
        found = outcomes(copy, "-k", " or ".join(f"({mutation.tests})" for mutation in chosen))
        if broken := [test for outcome, test in found if outcome != "PASSED"]:
            sys.exit(f"These fail with every rule in place: {', '.join(broken)}")
        print(f"With every rule in place, {len(found)} tests pass.")
        caught = [is_caught(copy, mutation) for mutation in chosen]
    print(f"{sum(caught)} of {len(caught)} mutations were caught by all their tests.")
    sys.exit(not all(caught))


if __name__ == "__main__":
    main()
