#include "postgres.h"

#include "access/detoast.h"
#include "access/heaptoast.h"
#include "access/xact.h"
#include "executor/executor.h"
#include "executor/nodeHash.h"

#include "executor/exact.h"
#include "search/memory.h"

#define MOST_PENDING (1 << 16)
#define FEWEST_PENDING 256

/* A leaf has fewer entries than this, and a tally has 32 bits. */
#define MOST_PAGES_TALLIED (PG_UINT32_MAX / MaxIndexTuplesPerPage)

void
exact_prepare(Replay *node)
{
	List *parts = replay_private(node, REPLAY_EXACT);
	const Var *column = parts != NIL ? list_nth(parts, EXACT_COLUMN) : NULL;
	Terms *terms = &node->spec.terms;
	FigureCache **caches = node->feed->from->figures;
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
			caches[i] = figure_cache_create(get_hash_memory_limit());
	exact->outer_figures = (FigureUser){caches[0], exact->function->readers[1 - exact->inner],
										&node->counts.figures_built};
	exact->inner_figures = (FigureUser){caches[1], exact->function->readers[exact->inner],
										&node->counts.figures_built};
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
								node->advisor.key.pages < MOST_PAGES_TALLIED;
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
	figures_release(&node->exact->outer_figures);
	figure_cache_age(node->exact->inner_figures.cache, node->feed->from->batch);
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
	FigureUser *figures = &node->exact->outer_figures;
	bool null;
	Datum value;

	if (figures->reader->polygon == NULL || !figure_cache_is_full(figures->cache))
		return true;
	value = ExecEvalExpr(node->exact->outer, node->operand_context, &null);
	if (null || !figure_lacks_room(figures, value))
		return true;
	if (first)
	{
		figure_cache_age(figures->cache, node->feed->from->rows_returned);
		figure_cache_trim(figures->cache);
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
	Outline outline = {OUTLINE_OTHER};

	if (!null && (exact->distance == NULL || (distance >= 0 && distance < LARGEST_LENGTH)))
		exact->function->readers[outer]->outline(value, &outline);
	*operand = (Operand){{{outline.x, outline.y}},
						 outline.kind == OUTLINE_CIRCLE ? outline.radius : distance,
						 outline.srid,
						 outline.kind};
	if (outline.kind == OUTLINE_POLYGON)
		operand->figure = points_expected(exact)
							  ? figure_find(&exact->outer_figures, value, &operand->srid)
							  : NULL;
	if (outline.kind == OUTLINE_POLYGON
			? operand->figure == NULL
			: outline.kind == OUTLINE_POINT && !exact->function->is_point[outer])
		operand->kind = OUTLINE_OTHER;
}

static inline bool
is_circle(const Operand *operand)
{
	return (operand->kind == OUTLINE_POINT || operand->kind == OUTLINE_CIRCLE) &&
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
	else if (operand->kind == OUTLINE_POLYGON)
	{
		figure_region(region, operand->figure, operand->distance);
		region->kind = node->exact->function->extension == NULL ? GG_WARY_FIGURE : GG_FIGURE;
		node->spec.terms.query.flags |= GG_FIGURES;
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
	Outline outline = {OUTLINE_OTHER};

	if (!row_nulls(&node->store, row)[exact->column])
		exact->function->readers[exact->inner]->outline(row->values[exact->column], &outline);
	*inner = (Operand){{{outline.x, outline.y}},
					   outline.kind == OUTLINE_CIRCLE ? outline.radius : NO_DISTANCE,
					   outline.srid,
					   outline.kind};
	if (outline.kind == OUTLINE_POLYGON)
		inner->figure = NULL;
	exact->rows_seen++;
	exact->points_seen += outline.kind == OUTLINE_POINT;
}

void
exact_row_figure(Replay *node, const Row *row, Operand *inner)
{
	Exact *exact = node->exact;

	inner->figure = figure_find(&exact->inner_figures, row->values[exact->column], &inner->srid);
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
	exact->advisor = (Advisor){node->advisor.index, {.pages = 1, .page_bytes = 1}};
	exact->search = search_create(&exact->spec, &exact->advisor);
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
	bool inner_point = inner->kind == OUTLINE_POINT && exact->function->is_point[exact->inner];
	const Operand *point = inner_point ? inner : outer, *other = inner_point ? outer : inner;
	double distance = Max(outer->distance, inner->distance);

	*verdict = GG_DOUBTFUL;
	if (point->kind != OUTLINE_POINT || point->srid != other->srid)
		return true;
	if (is_circle(other))
		*verdict = circle_judge_finely(point->x - other->x, point->y - other->y, distance);
	if (other->kind != OUTLINE_POLYGON || other->figure == NULL)
		return true;
	/* The key has been through the coarse test. */
	if (exact->key_srid != NOT_ON_KEYS)
	{
		*verdict = figure_judge_finely(other->figure, point->x, point->y, distance);
		return true;
	}
	if (exact->search == NULL)
		pending_prepare(node);
	pair_region(&exact->pairs[exact->count], other->figure, point->x, point->y, distance);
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
		pair->verdict = figure_judge_finely(
			region_figure(&exact->pairs[i]), pair->x, pair->y,
			exact->operands[node->search->found.hits[pair->hit].probe].distance);
	}
	node->counts.of[COUNT_FALLBACKS] += exact->counts.of[COUNT_FALLBACKS];
	for (int i = 0; i < ROUTES; i++)
	{
		node->counts.routes[i].pairs += exact->counts.routes[i].probes;
		node->counts.routes[i].seconds += exact->counts.routes[i].seconds;
	}
	exact->counts = (SearchCounts){0};
}
