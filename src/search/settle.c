#include "postgres.h"

#include "access/gist.h"
#include "access/visibilitymap.h"
#include "miscadmin.h"
#include "storage/predicate.h"
#include "utils/memutils.h"

#include "engine/order.h"
#include "search/settle.h"

#define HIT_REJECTED 0x1000u

static void
hit_key(const Search *search, const GgHit *hit, void *key)
{
	const GgOpclass *opclass = search->spec->opclass;
	const GgNode *node = &search->view->nodes[hit->node];

	if (opclass->key_restore != NULL)
		opclass->key_restore(node_entry_box(node, hit->entry & GG_HIT_ENTRY), key);
	else
		memcpy(key, node_entry_key(node, hit->entry & GG_HIT_ENTRY, opclass->key_size),
			   opclass->key_size);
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

/* Returns the flags that the hit earns. */
static uint16
hit_ask(Search *search, const GgHit *hit)
{
	const SearchSpec *spec = search->spec;
	double key[GG_MOST_KEY_BYTES / sizeof(double)];
	uint16 flags = GG_HIT_DOUBTFUL;

	hit_key(search, hit, key);
	for (int i = 0; i < spec->condition_count; i++)
	{
		ScanKey condition = &spec->conditions[i];
		const GgOperator *op = spec->operators[i];
		bool recheck = true;
		GISTENTRY entry;

		if (op != NULL && op->may_fail != NULL && op->may_fail(key))
		{
			search->overflowed = true;
			return HIT_REJECTED;
		}

		gistentryinit(entry, PointerGetDatum(key), spec->index, any_leaf_page(), FirstOffsetNumber,
					  false);
		if (!DatumGetBool(FunctionCall5Coll(
				&search->consistent, condition->sk_collation, PointerGetDatum(&entry),
				condition->sk_argument, UInt16GetDatum(condition->sk_strategy),
				ObjectIdGetDatum(condition->sk_subtype), PointerGetDatum(&recheck))))
			return HIT_REJECTED;
		if (recheck)
			flags |= HIT_RECHECK;
	}
	return flags;
}

static double
hit_measure(Search *search, const GgHit *hit)
{
	const SearchSpec *spec = search->spec;
	ScanKey order = &spec->conditions[spec->condition_count];
	double key[GG_MOST_KEY_BYTES / sizeof(double)];
	bool recheck = false;
	GISTENTRY entry;

	hit_key(search, hit, key);
	gistentryinit(entry, PointerGetDatum(key), spec->index, any_leaf_page(), FirstOffsetNumber,
				  false);
	return DatumGetFloat8(
		FunctionCall5Coll(&search->distance, order->sk_collation, PointerGetDatum(&entry),
						  order->sk_argument, UInt16GetDatum(order->sk_strategy),
						  ObjectIdGetDatum(order->sk_subtype), PointerGetDatum(&recheck)));
}

static inline bool
hit_is_doubtful(const SearchSpec *spec, const GgHit *hit)
{
	return (hit->entry & GG_HIT_DOUBTFUL) || spec->condition_count > (spec->op != NULL);
}

/* Goes probe by probe, so that each operand is worked out and detoasted once. */
static void
support_functions_ask(Search *search, GgHit *hits, uint32 count)
{
	const SearchSpec *spec = search->spec;
	bool measures = spec->order != NULL && !spec->order->recheck;
	uint64 *items = search_scratch(search, count);
	uint32 asked = 0;
	MemoryContext scrap, before;

	for (uint32 i = 0; i < count; i++)
	{
		bool doubtful = hit_is_doubtful(spec, &hits[i]);

		if (doubtful || measures)
			items[asked++] = keyed_item(hits[i].probe, i);
		if (!doubtful && spec->op != NULL && spec->op->recheck)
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
		if (i == 0 || item_key(items[i - 1]) != hit->probe)
			spec->bind(spec->caller, hit->probe);
		if (hit_is_doubtful(spec, hit))
			hit->entry |= hit_ask(search, hit);
		if (measures)
			search->distances[hit - search->found.hits] = hit_measure(search, hit);
		MemoryContextReset(scrap);
	}
	MemoryContextSwitchTo(before);
	MemoryContextDelete(scrap);
}

/* Drops the rejected hits of dives, and keeps each probe's in order by their exact distances. */
static uint32
dive_hits_tidy(GgHit *hits, double *distances, uint32 count)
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

	for (uint32 i = 0; i < count; i++)
		if (VM_ALL_VISIBLE(spec->heap, hits[i].block, &search->map_buffer))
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

void
hits_settle(Search *search)
{
	GgHit *hits = search->found.hits + search->settled;
	uint32 count = search->found.count - search->settled;
	uint32 kept = 0;

	if (count == 0)
		return;
	support_functions_ask(search, hits, count);
	if (search->query.keep > 0)
		kept = dive_hits_tidy(hits, search->distances + search->settled, count);
	else
		for (uint32 i = 0; i < count; i++)
		{
			hits[kept] = hits[i];
			kept += !(hits[i].entry & HIT_REJECTED);
		}
	if (search->spec->index_only)
	{
		for (uint32 i = 0; i < kept; i++)
			hit_key(search, &hits[i],
					search->keys + (Size) (search->settled + i) * search->spec->opclass->key_size);
		visibility_vouch(search, hits, kept);
	}
	search->found.count = search->settled += kept;
}
