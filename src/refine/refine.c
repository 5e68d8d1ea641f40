#include "postgres.h"

#include "access/detoast.h"
#include "access/heaptoast.h"
#include "access/xact.h"
#include "executor/executor.h"
#include "executor/nodeHash.h"

#include "refine/refine.h"
#include "common/memory.h"

#define MOST_PENDING (1 << 16)
#define FEWEST_PENDING 256

/* A leaf has fewer entries than this, and a tally has 32 bits. */
#define MOST_PAGES_TALLIED (PG_UINT32_MAX / MaxIndexTuplesPerPage)

void
exact_prepare(Replay *node)
{
	List *parts = replay_private(node, REPLAY_EXACT);
	const Var *column = parts != NIL ? list_nth(parts, EXACT_COLUMN) : NULL;
	Clauses *terms = &node->spec.terms;
	FigureCache **caches = node->feed->from->edge_indexes;
	Exact *exact;

	if (parts == NIL || exact_function(linitial_oid(list_nth(parts, EXACT_FUNCTION))) == NULL)
		return;
	node->exact = exact = palloc(sizeof(Exact));
	*exact = (Exact){
		exact_function(linitial_oid(list_nth(parts, EXACT_FUNCTION))),
		intVal(list_nth(parts, EXACT_INNER)),
		column != NULL ? rows_column(&node->store, column->varattno) : NO_COLUMN,
		intVal(list_nth(parts, EXACT_KEY_SRID)),
		node->exact_outer,
		node->exact_distance,
	};
	for (int i = 0; i < 2; i++)
		if (caches[i] == NULL)
			caches[i] = edge_index_cache_create(get_hash_memory_limit());
	exact->outer_edge_indexes = (FigureUser){caches[0], exact->function->readers[1 - exact->inner],
											 &node->counts.polygons_indexed};
	exact->inner_edge_indexes = (FigureUser){caches[1], exact->function->readers[exact->inner],
											 &node->counts.polygons_indexed};
	if (column != NULL)
	{
		node->rest = node->exact_rest;
		node->spec.delivers_last = exact->key_srid == NOT_ON_KEYS;
	}
	if (exact->key_srid != NOT_ON_KEYS)
		terms->query.flags |=
			GG_REGIONS | (terms->layout->plane == postgis_2d ? GG_KEYS_MAY_BE_STALE : 0);
	/* A serializable scan must lock each heap page that it skips, so it goes hit by hit. */
	node->spec.tallies_leaves = node->counting && exact->key_srid != NOT_ON_KEYS &&
								terms->all_tested && !IsolationIsSerializable() &&
								node->client.key.pages < MOST_PAGES_TALLIED;
}

bool
exact_operand_is_large(Replay *node)
{
	const Exact *exact = node->exact;
	bool null;
	Datum value = ExecEvalExpr(exact->outer, node->operand_context, &null);

	return !null && exact->function->readers[1 - exact->inner]->polygon != NULL &&
		   toast_raw_datum_size(value) > TOAST_TUPLE_THRESHOLD;
}

void
exact_begin(Replay *node)
{
	edge_indexes_release(&node->exact->outer_edge_indexes);
	edge_index_cache_age(node->exact->inner_edge_indexes.cache, node->feed->from->batch);
}

/* Where the scan has met rows and no point among them, it will likely not need the figure. */
static bool
points_expected(const Exact *exact)
{
	return exact->function->is_point[exact->inner] &&
		   (exact->key_srid != NOT_ON_KEYS || exact->rows_seen == 0 || exact->points_seen > 0);
}

bool
exact_make_room(Replay *node, bool first)
{
	FigureUser *edge_indexes = &node->exact->outer_edge_indexes;
	bool null;
	Datum value;

	if (edge_indexes->reader->polygon == NULL || !edge_index_cache_is_full(edge_indexes->cache))
		return true;
	value = ExecEvalExpr(node->exact->outer, node->operand_context, &null);
	if (null || !edge_index_lacks_room(edge_indexes, value))
		return true;
	if (first)
	{
		edge_index_cache_age(edge_indexes->cache, node->feed->from->rows_returned);
		edge_index_cache_trim(edge_indexes->cache);
	}
	return first;
}

static void
operand_read(Replay *node, Operand *operand)
{
	Exact *exact = node->exact;
	int outer = 1 - exact->inner;
	bool null, no_distance = false;
	Datum value = ExecEvalExpr(exact->outer, node->operand_context, &null);
	Datum given = exact->distance != NULL
					  ? ExecEvalExpr(exact->distance, node->operand_context, &no_distance)
					  : 0;
	double distance = exact->distance == NULL || no_distance ? NO_DISTANCE : DatumGetFloat8(given);
	ValueSummary summarize = {VALUE_OTHER};

	if (!null && (exact->distance == NULL || (distance >= 0 && distance < LARGEST_LENGTH)))
		exact->function->readers[outer]->summarize(value, &summarize);
	*operand = (Operand){{{summarize.x, summarize.y}},
						 summarize.kind == VALUE_CIRCLE ? summarize.radius : distance,
						 summarize.srid,
						 summarize.kind};
	if (summarize.kind == VALUE_POLYGON)
		operand->edges = points_expected(exact)
							 ? edge_index_find(&exact->outer_edge_indexes, value, &operand->srid)
							 : NULL;
	if (summarize.kind == VALUE_POLYGON
			? operand->edges == NULL
			: summarize.kind == VALUE_POINT && !exact->function->is_point[outer])
		operand->kind = VALUE_OTHER;
}

static inline bool
is_circle(const Operand *operand)
{
	return (operand->kind == VALUE_POINT || operand->kind == VALUE_CIRCLE) &&
		   operand->distance >= 0;
}

static void
region_make(Replay *node, const Operand *operand, GgRegion *region)
{
	*region = (GgRegion){region->window, .kind = GG_ANY_SHAPE};
	if (operand->srid != node->exact->key_srid)
		return;
	if (is_circle(operand))
		circle_region(region, operand->x, operand->y, operand->distance);
	else if (operand->kind == VALUE_POLYGON)
	{
		polygon_region(region, operand->edges, operand->distance);
		region->kind =
			node->exact->function->extension == NULL ? GG_POLYGON_NOT_AT_ZERO : GG_POLYGON;
		node->spec.terms.query.flags |= GG_POLYGONS;
	}
}

void
exact_probe_make(Replay *node, uint32 probe)
{
	Exact *exact = node->exact;

	operand_read(node, &exact->operands[probe]);
	if (exact->key_srid != NOT_ON_KEYS)
		region_make(node, &exact->operands[probe], (GgRegion *) node->probes + probe);
}

void
exact_row_read(Replay *node, const Row *row, Operand *inner)
{
	Exact *exact = node->exact;
	ValueSummary summarize = {VALUE_OTHER};

	if (!row_nulls(&node->store, row)[exact->column])
		exact->function->readers[exact->inner]->summarize(row->values[exact->column], &summarize);
	*inner = (Operand){{{summarize.x, summarize.y}},
					   summarize.kind == VALUE_CIRCLE ? summarize.radius : NO_DISTANCE,
					   summarize.srid,
					   summarize.kind};
	if (summarize.kind == VALUE_POLYGON)
		inner->edges = NULL;
	exact->rows_seen++;
	exact->points_seen += summarize.kind == VALUE_POINT;
}

void
exact_row_edge_index(Replay *node, const Row *row, Operand *inner)
{
	Exact *exact = node->exact;

	inner->edges =
		edge_index_find(&exact->inner_edge_indexes, row->values[exact->column], &inner->srid);
}

static void
hits_judge(void *replay, uint32 first)
{
	Exact *exact = ((Replay *) replay)->exact;
	const HitList *found = &exact->search->found;

	for (const GgHit *hit = found->hits + first; hit < found->hits + found->count; hit++)
		exact->pending[hit->probe].verdict =
			(hit->entry & GG_HIT_DECIDED) ? GG_CERTAIN : GG_DOUBTFUL;
}

/* The pairs are the probes of a search of their own, so the scheduler routes them like any others.
 */
static void
pending_prepare(Replay *node)
{
	Exact *exact = node->exact;
	MemoryContext before = MemoryContextSwitchTo(node->search->memory);
	Size each =
		sizeof(Pending) + sizeof(GgRegion) + sizeof(uint32) + sizeof(GgHit) + sizeof(uint64[2]);

	exact->room =
		(uint32) Max(Min(replay_budget(node, SHARE_PAIRS) / each, MOST_PENDING), FEWEST_PENDING);
	exact->pending = palloc(exact->room * sizeof(Pending));
	exact->pairs = batch_array(exact->room * sizeof(GgRegion));
	exact->ids = palloc(exact->room * sizeof(uint32));
	exact->spec = (SearchSpec){
		node->spec.index,
		node->spec.heap,
		node->spec.snapshot,
		{node->spec.terms.layout},
		.deliver = hits_judge,
		.caller = node,
		.hit_bytes = (exact->room + 1) * (sizeof(GgHit) + sizeof(uint64[2])),
		.image_bytes = node->spec.image_bytes,
		.view_bytes = node->spec.view_bytes,
		.counts = &exact->counts,
	};
	exact->client = (CostClient){node->client.index, {.pages = 1, .page_bytes = 1}};
	exact->search = search_create(&exact->spec, &exact->client);
	exact->search->query = (GgQuery){.flags = GG_PAIRS};
	exact->search->probes = (const GgBox *) exact->pairs;
	search_load(exact->search, 0);
	view_unpin(exact->search->view);
	MemoryContextSwitchTo(before);
}

bool
exact_judge(Replay *node, uint32 hit, const Row *row, const Operand *inner, GgVerdict *verdict)
{
	Exact *exact = node->exact;
	const Operand *outer = &exact->operands[node->search->found.hits[hit].probe];
	bool inner_point = inner->kind == VALUE_POINT && exact->function->is_point[exact->inner];
	const Operand *point = inner_point ? inner : outer, *other = inner_point ? outer : inner;
	double distance = Max(outer->distance, inner->distance);

	*verdict = GG_DOUBTFUL;
	if (point->kind != VALUE_POINT || point->srid != other->srid)
		return true;
	if (is_circle(other))
		*verdict = circle_judge_float64(point->x - other->x, point->y - other->y, distance);
	if (other->kind != VALUE_POLYGON || other->edges == NULL)
		return true;
	/* The key has been through the coarse test. */
	if (exact->key_srid != NOT_ON_KEYS)
	{
		*verdict = edge_index_judge_float64(other->edges, point->x, point->y, distance);
		return true;
	}
	if (exact->search == NULL)
		pending_prepare(node);
	pair_region(&exact->pairs[exact->count], other->edges, point->x, point->y, distance);
	exact->ids[exact->count] = exact->count;
	exact->pending[exact->count++] = (Pending){row, point->x, point->y, hit, GG_MISS};
	return false;
}

void
exact_judge_pending(Replay *node)
{
	Exact *exact = node->exact;
	bool ran = exact->count == 0 || search_run(exact->search, exact->ids, exact->count, 0);

	for (uint32 i = 0; i < exact->count; i++)
	{
		Pending *pair = &exact->pending[i];

		if (ran && pair->verdict != GG_DOUBTFUL)
			continue;
		CHECK_FOR_INTERRUPTS();
		pair->verdict = edge_index_judge_float64(
			region_edges(&exact->pairs[i]), pair->x, pair->y,
			exact->operands[node->search->found.hits[pair->hit].probe].distance);
	}
	node->counts.of[COUNT_FALLBACKS] += exact->counts.of[COUNT_FALLBACKS];
	for (int i = 0; i < ROUTES; i++)
	{
		node->counts.routes[i].pairs += exact->counts.routes[i].probes;
		node->counts.routes[i].seconds += exact->counts.routes[i].seconds;
	}
	exact->counts = (ScanCounters){0};
}
