#include "postgres.h"

#include "access/gist.h"
#include "miscadmin.h"
#include "storage/predicate.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "engine/order.h"
#include "engine/prefetch.h"
#include "tree/keys.h"
#include "tree/page.h"
#include "common/pause.h"
#include "search/recheck.h"

#define HIT_REJECTED 0x1000u
#define PREFETCH_HITS 8

static void
plane_key(const Search *search, const GgHit *hit, void *key)
{
	const GgOpclass *opclass = search->spec->terms.layout->plane;
	const GgNode *node = &search->view->nodes[hit->node];

	if (opclass->key_restore != NULL)
		opclass->key_restore(node_entry_box(node, hit->entry & GG_HIT_ENTRY), key);
	else
		memcpy(key, node_entry_key(node, hit->entry & GG_HIT_ENTRY, opclass->key_size),
			   opclass->key_size);
}

static inline void
plane_key_prefetch(const Search *search, const GgHit *hit)
{
	const GgOpclass *opclass = search->spec->terms.layout->plane;

	if (opclass->key_restore == NULL)
	{
		const char *key = node_entry_key(&search->view->nodes[hit->node], hit->entry & GG_HIT_ENTRY,
										 opclass->key_size);

		PREFETCH(key);
		PREFETCH(key + opclass->key_size - 1);
	}
}

/* Consistent functions look at an entry's page, to see whether it is a leaf. */
static Page
any_leaf_page(void)
{
	static PGAlignedBlock leaf;

	if (PageIsNew(leaf.data))
	{
		PageInit(leaf.data, BLCKSZ, sizeof(GISTPageOpaqueData));
		GistPageGetOpaque(leaf.data)->flags = F_LEAF;
	}
	return leaf.data;
}

/* A hit's exact key, for one term after another. */
typedef struct Inquiry
{
	Search *search;
	Clauses *terms;
	const GgHit *hit;
	IndexTuple tuple; /* if the layout is wide */
	double plane_key[GG_MOST_KEY_BYTES / sizeof(double)];
	uint32 bound; /* the probe whose operands the terms have */
} Inquiry;

static void
inquiry_move(Inquiry *inquiry, const GgHit *hit)
{
	const Layout *layout = inquiry->terms->layout;

	inquiry->hit = hit;
	if (layout->plane != NULL)
		plane_key(inquiry->search, hit, inquiry->plane_key);
	else
		inquiry->tuple = node_entry_tuple(&inquiry->search->view->nodes[hit->node],
										  hit->entry & GG_HIT_ENTRY, layout->rows);
}

/* The term is one that the engine tested, so its key is not NULL. */
static GgKey
inquiry_key(const Inquiry *inquiry, const Clause *term)
{
	GgKey key = {(const char *) inquiry->plane_key, term->column->opclass->key_size, true};

	if (inquiry->tuple != NULL &&
		tuple_key(inquiry->search->spec->index, inquiry->tuple,
				  (int) (term->column - inquiry->terms->layout->columns), true, &key) != KEY_SOUND)
		key.size = 0;
	return key;
}

/* Calls the term's consistent or distance function.  False if its key is NULL. */
static bool
support_call(Inquiry *inquiry, int place, Datum *result, bool *recheck)
{
	const SearchSpec *spec = inquiry->search->spec;
	Clause *term = &inquiry->terms->all[place];
	ScanKey scan_key = &inquiry->terms->keys[place];
	Datum key = PointerGetDatum(inquiry->plane_key);
	bool null = false;
	GISTENTRY stored, *entry = &stored;

	if (inquiry->tuple != NULL)
		key =
			index_getattr(inquiry->tuple, scan_key->sk_attno, RelationGetDescr(spec->index), &null);
	if (null)
		return false;
	if (inquiry->bound != inquiry->hit->probe)
		spec->bind(spec->caller, inquiry->bound = inquiry->hit->probe);
	gistentryinit(stored, key, spec->index, any_leaf_page(), FirstOffsetNumber, false);
	if (OidIsValid(term->decompress.fn_oid))
		entry = (GISTENTRY *) DatumGetPointer(FunctionCall1Coll(
			&term->decompress, term->column->info.collation, PointerGetDatum(entry)));
	*result = FunctionCall5Coll(&term->support, scan_key->sk_collation, PointerGetDatum(entry),
								scan_key->sk_argument, UInt16GetDatum(scan_key->sk_strategy),
								ObjectIdGetDatum(scan_key->sk_subtype), PointerGetDatum(recheck));
	return true;
}

static const void *
inquiry_memo(const Inquiry *inquiry, bool of_distance)
{
	return inquiry->search->memos[2 * (Size) inquiry->hit->probe + of_distance];
}

/* Returns the flags that the hit earns. */
static uint16
hit_ask(Inquiry *inquiry)
{
	const SearchSpec *spec = inquiry->search->spec;
	uint16 flags = GG_HIT_DOUBTFUL;

	for (int i = 0; i < inquiry->terms->condition_count; i++)
	{
		const Clause *term = &inquiry->terms->all[i];
		const GgOperator *op = term->op;
		bool tests = i == 0 && op != NULL && op->test != NULL;
		const void *memo = tests ? inquiry_memo(inquiry, false) : NULL;
		bool recheck = true;
		Datum passes;

		if (op != NULL && op->declines != NULL &&
			op->declines(&term->column->info, inquiry_key(inquiry, term), memo))
		{
			if (spec->decline != NULL)
				spec->decline(spec->caller, inquiry->hit->probe);
			inquiry->search->overflowed |= spec->decline == NULL;
			return HIT_REJECTED;
		}
		if (tests)
		{
			passes = BoolGetDatum(op->test(memo, inquiry_key(inquiry, term)));
			recheck = op->recheck;
		}
		else if (!support_call(inquiry, i, &passes, &recheck))
			return HIT_REJECTED;
		if (!DatumGetBool(passes))
			return HIT_REJECTED;
		flags |= recheck ? HIT_RECHECK : 0;
	}
	return flags;
}

static double
hit_measure(Inquiry *inquiry)
{
	const Clause *order = inquiry->terms->order;
	bool recheck = false;
	Datum distance;

	if (order->op->measure != NULL)
		return order->op->measure(inquiry_memo(inquiry, true), inquiry_key(inquiry, order));
	return support_call(inquiry, inquiry->terms->condition_count, &distance, &recheck)
			   ? DatumGetFloat8(distance)
			   : INFINITY;
}

static inline bool
hit_is_doubtful(const Clauses *terms, const GgHit *hit)
{
	return terms->condition_count > 0 && ((hit->entry & GG_HIT_DOUBTFUL) || !terms->all_tested);
}

/* Along a ray, a dive's distances lack only their last bits, which matter where two are equal. */
static inline bool
hit_may_tie(const Search *search, const GgHit *hit)
{
	uint32 place = (uint32) (hit - search->found.hits);
	const double *distance = &search->distances[place];

	return !(search->query.flags & GG_MESH) || *distance >= search->bounds[hit->probe] ||
		   (place > 0 && hit[-1].probe == hit->probe && distance[-1] == *distance) ||
		   (place + 1 < search->found.count && hit[1].probe == hit->probe &&
			distance[1] == *distance);
}

/* Exact keys lie anywhere, and a wide one is found by its offset. */
static void
keys_prefetch(const Search *search, const GgHit *hits, const uint64 *items, uint32 left)
{
	uint32 rows = search->query.rows;
	const GgHit *far = &hits[item_value(items[Min(2 * PREFETCH_HITS, left - 1)])];
	const GgHit *near = &hits[item_value(items[Min(PREFETCH_HITS, left - 1)])];
	const GgNode *node = &search->view->nodes[far->node];

	PREFETCH(&hits[item_value(items[Min(4 * PREFETCH_HITS, left - 1)])]);
	if (near->probe != hits[item_value(items[Min(PREFETCH_HITS, left) - 1])].probe)
		search->spec->foresee(search->spec->caller, near->probe, far->probe);
	if (rows == 0)
	{
		plane_key_prefetch(search, far);
		return;
	}
	PREFETCH(
		(const uint16 *) ((const char *) node_image(node) + image_device_bytes(node->count, rows)) +
		(far->entry & GG_HIT_ENTRY));
	PREFETCH(node_entry_tuple(&search->view->nodes[near->node], near->entry & GG_HIT_ENTRY, rows));
	PREFETCH((char *) node_entry_tuple(&search->view->nodes[near->node], near->entry & GG_HIT_ENTRY,
									   rows) +
			 PG_CACHE_LINE_SIZE / 2);
}

/* Goes probe by probe, so that each operand is worked out and detoasted once. */
static void
support_functions_ask(Search *search, GgHit *hits, uint32 count)
{
	Inquiry inquiry = {search, (Clauses *) &search->spec->terms, .bound = PG_UINT32_MAX};
	const Clauses *terms = inquiry.terms;
	bool measures = terms->order != NULL && !terms->order->op->recheck;
	uint64 *items = search_scratch(search, count);
	uint32 asked = 0;
	MemoryContext scrap, before;

	for (uint32 i = 0; i < count; i++)
	{
		bool doubtful = hit_is_doubtful(terms, &hits[i]);

		if (doubtful || (measures && hit_may_tie(search, &hits[i])))
			items[asked++] = keyed_item(hits[i].probe, i);
		if (!doubtful && terms->recheck)
			hits[i].entry |= HIT_RECHECK;
	}
	if (asked == 0)
		return;
	if (search->query.keep == 0)
		items = items_group(items, asked, key_bits(search->probe_limit));
	scrap = AllocSetContextCreate(search->memory, "gpugist consistent", ALLOCSET_DEFAULT_SIZES);
	before = MemoryContextSwitchTo(scrap);
	for (uint32 i = 0; i < asked; i++)
	{
		GgHit *hit = &hits[item_value(items[i])];

		CHECK_FOR_INTERRUPTS();
		keys_prefetch(search, hits, items + i, asked - i);
		inquiry_move(&inquiry, hit);
		if (hit_is_doubtful(terms, hit))
			hit->entry |= hit_ask(&inquiry);
		if (measures && !(hit->entry & HIT_REJECTED))
			search->distances[hit - search->found.hits] = hit_measure(&inquiry);
		MemoryContextReset(scrap);
	}
	MemoryContextSwitchTo(before);
	MemoryContextDelete(scrap);
}

/* Drops the rejected hits of dives, and keeps each probe's in order by their exact distances. */
static uint32
dfs_hits_tidy(GgHit *hits, double *distances, uint32 count)
{
	uint32 kept = 0;

	for (uint32 i = 0; i < count; i++)
	{
		GgHit hit = hits[i];
		double distance = distances[i];
		uint32 place = kept;

		if (hit.entry & HIT_REJECTED)
			continue;
		for (; place > 0 && hits[place - 1].probe == hit.probe && distances[place - 1] > distance;
			 place--)
		{
			hits[place] = hits[place - 1];
			distances[place] = distances[place - 1];
		}
		hits[place] = hit;
		distances[place] = distance;
		kept++;
	}
	return kept;
}

/*
 * VACUUM takes a row's index entry away before it marks the heap page as all-visible.  So the map
 * vouches for a hit only if its leaf is still unchanged after the map was read.
 */
static void
visibility_vouch(Search *search, GgHit *hits, uint32 count)
{
	const SearchSpec *spec = search->spec;
	uint64 *items = search_scratch(search, count);
	uint32 visible = 0;
	bool unchanged = false;

	pause_at(PAUSE_MAP);
	for (uint32 i = 0; i < count; i++)
		if ((spec->index_only ||
			 (hits[i].entry & (spec->count_needs | HIT_RECHECK)) == spec->count_needs) &&
			map_all_visible(search->map, spec->heap, hits[i].block))
			items[visible++] = keyed_item(hits[i].node, i);

	items = items_group(items, visible, key_bits(search->view->node_count));
	for (uint32 i = 0; i < visible; i++)
	{
		GgHit *hit = &hits[item_value(items[i])];

		if (i == 0 || item_key(items[i - 1]) != hit->node)
		{
			CHECK_FOR_INTERRUPTS();
			unchanged = view_confirm(search->view, hit->node);
		}
		if (unchanged)
		{
			hit->entry |= HIT_ALL_VISIBLE;
			PredicateLockPage(spec->heap, hit->block, spec->snapshot);
		}
	}
}

/* Checks the keys of the leaves whose rows have been fetched often enough to repay that. */
static void
keys_check(Search *search, const GgHit *hits, uint32 count)
{
	uint64 *items = search_scratch(search, count);
	uint32 unchecked = 0, due = 0, *leaves;

	for (uint32 i = 0; i < count; i++)
		if (!(hits[i].entry & GG_HIT_DECIDED) &&
			!(search->view->nodes[hits[i].node].flags & GG_NODE_KEYS_CHECKED))
			items[unchecked++] = keyed_item(hits[i].node, 0);
	if (unchecked == 0)
		return;
	items = items_group(items, unchecked, key_bits(search->view->node_count));
	leaves = palloc(Min(unchecked, search->view->node_count) * sizeof(uint32));
	for (uint32 first = 0, end = 0; first < unchecked; first = end)
	{
		while (end < unchecked && items[end] == items[first])
			end++;
		if (leaf_check_pays(search->view, item_key(items[first]), end - first))
			leaves[due++] = item_key(items[first]);
	}
	if (due > 0)
		leaves_check(search->view, search->spec->heap, leaves, due);
	pfree(leaves);
}

void
hits_settle(Search *search)
{
	GgHit *hits = search->found.hits + search->settled;
	uint32 count = search->found.count - search->settled;
	uint32 kept = 0;

	if (count == 0)
		return;
	if (search->query.flags & GG_KEYS_MAY_BE_STALE)
		keys_check(search, hits, count);
	support_functions_ask(search, hits, count);
	if (search->query.keep > 0)
		kept = dfs_hits_tidy(hits, search->distances + search->settled, count);
	else
		for (uint32 i = 0; i < count; i++)
		{
			hits[kept] = hits[i];
			kept += !(hits[i].entry & HIT_REJECTED);
		}
	if (search->spec->index_only || search->spec->counts_hits)
	{
		for (uint32 i = 0; i < kept && spec_key_size(search->spec) > 0; i++)
		{
			plane_key_prefetch(search, &hits[Min(i + 2 * PREFETCH_HITS, kept - 1)]);
			plane_key(search, &hits[i],
					  search->keys + (search->settled + i) * spec_key_size(search->spec));
		}
		visibility_vouch(search, hits, kept);
	}
	search->found.count = search->settled += kept;
}
