#include "postgres.h"

#include "access/gist.h"
#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "engine/order.h"
#include "kernels/prefetch.h"
#include "search/recheck.h"
#include "tree/page.h"

#define HIT_REJECTED 0x1000u
#define PREFETCH_HITS 8

static void
plane_key(const TreeSource *tree, const GgOpclass *opclass, const GgHit *hit, void *key)
{
	const GgNode *node = &tree->nodes[hit->node];

	if (opclass->key_restore != NULL)
		opclass->key_restore(node_entry_box(node, hit->entry & GG_HIT_ENTRY), key);
	else
		memcpy(key, node_entry_key(node, hit->entry & GG_HIT_ENTRY, opclass->key_size),
			   opclass->key_size);
}

static inline void
plane_key_prefetch(const TreeSource *tree, const GgOpclass *opclass, const GgHit *hit)
{
	if (opclass->key_restore == NULL)
	{
		const char *key =
			node_entry_key(&tree->nodes[hit->node], hit->entry & GG_HIT_ENTRY, opclass->key_size);

		PREFETCH(key);
		PREFETCH(key + opclass->key_size - 1);
	}
}

Page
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

/* One hit's exact key, as it is tested against one clause after another. */
typedef struct KeyTest
{
	const Recheck *recheck;
	Clauses *clauses;
	const GgHit *hit;
	IndexTuple tuple; /* if the layout is wide */
	double plane_key[GG_MOST_KEY_BYTES / sizeof(double)];
	uint32 bound; /* the probe whose operands the scan keys hold */
} KeyTest;

static void
key_test_move(KeyTest *test, const GgHit *hit)
{
	const Layout *layout = test->clauses->layout;

	test->hit = hit;
	if (layout->plane != NULL)
		plane_key(test->recheck->tree, layout->plane, hit, test->plane_key);
	else
		test->tuple = node_entry_tuple(&test->recheck->tree->nodes[hit->node],
									   hit->entry & GG_HIT_ENTRY, layout->rows);
}

/* The clause must be one that the engine tested, so that its key is not NULL. */
static GgKey
clause_key(const KeyTest *test, const Clause *clause)
{
	GgKey key = {(const char *) test->plane_key, clause->column->opclass->key_size, true};

	if (test->tuple != NULL &&
		tuple_key(test->recheck->index, test->tuple,
				  (int) (clause->column - test->clauses->layout->columns), true, &key) != KEY_SOUND)
		key.size = 0;
	return key;
}

/* Calls the clause's consistent or distance function.  False if its key is NULL. */
static bool
support_call(KeyTest *test, int place, Datum *result, bool *recheck)
{
	Relation index = test->recheck->index;
	Clause *clause = &test->clauses->all[place];
	ScanKey scan_key = &test->clauses->keys[place];
	Datum key = PointerGetDatum(test->plane_key);
	bool null = false;
	GISTENTRY stored, *entry = &stored;

	if (test->tuple != NULL)
		key = index_getattr(test->tuple, scan_key->sk_attno, RelationGetDescr(index), &null);
	if (null)
		return false;
	if (test->bound != test->hit->probe)
		probe_bind(test->recheck->maker, &test->recheck->probes->outer,
				   test->bound = test->hit->probe);
	gistentryinit(stored, key, index, any_leaf_page(), FirstOffsetNumber, false);
	if (OidIsValid(clause->decompress.fn_oid))
		entry = (GISTENTRY *) DatumGetPointer(FunctionCall1Coll(
			&clause->decompress, clause->column->info.collation, PointerGetDatum(entry)));
	*result = FunctionCall5Coll(&clause->support, scan_key->sk_collation, PointerGetDatum(entry),
								scan_key->sk_argument, UInt16GetDatum(scan_key->sk_strategy),
								ObjectIdGetDatum(scan_key->sk_subtype), PointerGetDatum(recheck));
	return true;
}

static const void *
probe_memo(const KeyTest *test, bool of_distance)
{
	return test->recheck->probes->memos[2 * (Size) test->hit->probe + of_distance];
}

/* Returns the flags to add to the hit.  GG_HIT_DOUBTFUL stays, to say that it was tested here. */
static uint16
hit_test_conditions(KeyTest *test)
{
	uint16 flags = GG_HIT_DOUBTFUL;

	for (int i = 0; i < test->clauses->condition_count; i++)
	{
		const Clause *clause = &test->clauses->all[i];
		const GgOperator *op = clause->op;
		bool tests = i == 0 && op != NULL && op->test != NULL;
		const void *memo = tests ? probe_memo(test, false) : NULL;
		bool recheck = true;
		Datum passes;

		if (op != NULL && op->declines != NULL &&
			op->declines(&clause->column->info, clause_key(test, clause), memo))
		{
			test->recheck->probes->kinds[test->hit->probe] = PROBE_STOCK;
			return HIT_REJECTED;
		}
		if (tests)
		{
			passes = BoolGetDatum(op->test(memo, clause_key(test, clause)));
			recheck = op->recheck;
		}
		else if (!support_call(test, i, &passes, &recheck))
			return HIT_REJECTED;
		if (!DatumGetBool(passes))
			return HIT_REJECTED;
		flags |= recheck ? HIT_RECHECK : 0;
	}
	return flags;
}

static double
hit_measure(KeyTest *test)
{
	const Clause *order = test->clauses->order;
	bool recheck = false;
	Datum distance;

	if (order->op->measure != NULL)
		return order->op->measure(probe_memo(test, true), clause_key(test, order));
	return support_call(test, test->clauses->condition_count, &distance, &recheck)
			   ? DatumGetFloat8(distance)
			   : INFINITY;
}

static inline bool
hit_is_doubtful(const Clauses *clauses, const GgHit *hit)
{
	return clauses->condition_count > 0 && ((hit->entry & GG_HIT_DOUBTFUL) || !clauses->all_tested);
}

/* The distances of exact candidates lack only their last bits, which matter where two are equal. */
static inline bool
hit_needs_measuring(const Recheck *recheck, uint32 place)
{
	const GgHit *hit = &recheck->span.hits[place];
	const double *distance = &recheck->distances[place];

	return !recheck->kind->exact_candidates || *distance >= recheck->probes->bounds[hit->probe] ||
		   (place > 0 && hit[-1].probe == hit->probe && distance[-1] == *distance) ||
		   (place + 1 < recheck->span.count && hit[1].probe == hit->probe &&
			distance[1] == *distance);
}

/* Prefetches, in stages, the hits, outer rows and exact keys of the `left` items to come. */
static void
keys_prefetch(const Recheck *recheck, const uint64 *items, uint32 left)
{
	const TreeSource *tree = recheck->tree;
	const GgOpclass *plane = recheck->maker->clauses.layout->plane;
	const GgHit *hits = recheck->span.hits;
	const GgHit *far = &hits[item_value(items[Min(2 * PREFETCH_HITS, left - 1)])];
	const GgHit *near = &hits[item_value(items[Min(PREFETCH_HITS, left - 1)])];
	const GgNode *node = &tree->nodes[far->node];
	const char *offsets, *tuple;

	PREFETCH(&hits[item_value(items[Min(4 * PREFETCH_HITS, left - 1)])]);
	if (near->probe != hits[item_value(items[Min(PREFETCH_HITS, left) - 1])].probe)
	{
		Row *const *rows = recheck->probes->outer.rows;

		PREFETCH(&rows[far->probe]);
		PREFETCH(rows[near->probe]);
		PREFETCH((const char *) rows[near->probe] + PG_CACHE_LINE_SIZE / 2 - 1);
	}
	if (plane != NULL)
	{
		plane_key_prefetch(tree, plane, far);
		return;
	}
	offsets = (const char *) node_image(node) + image_device_bytes(node->count, tree->rows);
	PREFETCH((const uint16 *) offsets + (far->entry & GG_HIT_ENTRY));
	tuple =
		(char *) node_entry_tuple(&tree->nodes[near->node], near->entry & GG_HIT_ENTRY, tree->rows);
	PREFETCH(tuple);
	PREFETCH(tuple + PG_CACHE_LINE_SIZE / 2);
}

/*
 * Goes probe by probe, so that each operand is evaluated and detoasted once.  Returns false if no
 * hit needed a test.
 */
static bool
hits_test(const Recheck *recheck)
{
	KeyTest test = {recheck, &recheck->maker->clauses, .bound = PG_UINT32_MAX};
	const Clauses *clauses = test.clauses;
	GgHit *hits = recheck->span.hits;
	bool measures = clauses->order != NULL && !clauses->order->op->recheck;
	uint64 *items = scratch_items(recheck->scratch, recheck->span.count);
	uint32 count = 0;
	MemoryContext memory, before;

	for (uint32 i = 0, end = recheck->span.count; i < end; i++)
	{
		bool doubtful = hit_is_doubtful(clauses, &hits[i]);

		if (doubtful || (measures && hit_needs_measuring(recheck, i)))
			items[count++] = keyed_item(hits[i].probe, i);
		if (!doubtful && clauses->recheck)
			hits[i].entry |= HIT_RECHECK;
	}
	if (count == 0)
		return false;
	if (!recheck->kind->depth_first)
		items = items_group(items, count, key_bits(recheck->probes->count));
	memory =
		AllocSetContextCreate(CurrentMemoryContext, "gpugist consistent", ALLOCSET_DEFAULT_SIZES);
	before = MemoryContextSwitchTo(memory);
	for (uint32 i = 0; i < count; i++)
	{
		GgHit *hit = &hits[item_value(items[i])];

		CHECK_FOR_INTERRUPTS();
		keys_prefetch(recheck, items + i, count - i);
		key_test_move(&test, hit);
		if (hit_is_doubtful(clauses, hit))
			hit->entry |= hit_test_conditions(&test);
		if (measures && !(hit->entry & HIT_REJECTED))
			recheck->distances[item_value(items[i])] = hit_measure(&test);
		MemoryContextReset(memory);
	}
	MemoryContextSwitchTo(before);
	MemoryContextDelete(memory);
	return true;
}

/* Drops rejected candidates, and keeps each probe's in the order of their exact distances. */
static uint32
candidates_compact(GgHit *hits, double *distances, uint32 count)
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

uint32
hits_recheck(const Recheck *recheck)
{
	GgHit *hits = recheck->span.hits;
	uint32 count = recheck->span.count, kept = 0;
	bool tested = hits_test(recheck);

	if (recheck->kind->depth_first)
		return candidates_compact(hits, recheck->distances, count);
	if (!tested)
		return count;
	for (uint32 i = 0; i < count; i++)
	{
		hits[kept] = hits[i];
		kept += !(hits[i].entry & HIT_REJECTED);
	}
	return kept;
}

void
hits_copy_keys(const TreeSource *tree, const GgOpclass *opclass, HitSpan span, char *keys)
{
	for (uint32 i = 0; i < span.count; i++)
	{
		plane_key_prefetch(tree, opclass, &span.hits[Min(i + 2 * PREFETCH_HITS, span.count - 1)]);
		plane_key(tree, opclass, &span.hits[i], keys + (Size) i * opclass->key_size);
	}
}
