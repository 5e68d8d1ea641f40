#include "postgres.h"

#include "miscadmin.h"
#include "port/pg_bitutils.h"

#include "refine/pair_job.h"
#include "refine/refine.h"

/* Small inner geometries are tested before they have left the processor's cache. */
#define MOST_INNER_ARENA_BYTES (1 << 20)
#define PREFETCH_PAIRS 8

struct Refiner
{
	RefinerOptions options;
	MemoryContext memory;
	OuterReader outer;
	PreparedHolder inner; /* which has the inner side's ValueReader */
	PackArena inner_arena;

	/* May the quick tests for points take the point from this side? */
	bool inner_takes_point, outer_takes_point;
	bool prepares[2];                        /* predicate_prepares(), by argument */
	Cases cases[GG_AREAS + 1][GG_AREAS + 1]; /* by the inner and the outer dimension */
	uint64 rows_seen, points_seen;

	/* These are made when they are first needed. */
	PairJob *point_job, *shape_job;
};

static bool
takes_point(const RefinerOptions *options, int argument)
{
	return options->forbidden == 0 && pg_popcount32(options->required) == 1 &&
		   predicate_takes_point(options->function->predicate, argument);
}

Refiner *
refiner_create(const RefinerOptions *options)
{
	Refiner *refiner = palloc(sizeof(Refiner));
	const ValueReader *const *readers = options->function->readers;
	uint64 *built = &options->counts->polygons_indexed;
	int inner = options->inner, outer = 1 - inner;

	*refiner = (Refiner){
		.options = *options,
		.memory = CurrentMemoryContext,
		.outer = {options->outer,
				  options->distance,
				  options->context,
				  options->key_srid,
				  {options->outer_cache, readers[outer], built},
				  pack_arena_make(),
				  options->packed_bytes,
				  scratch_make()},
		.inner = {options->inner_cache, readers[inner], built},
		.inner_arena = pack_arena_make(),
		.inner_takes_point = takes_point(options, inner),
		.outer_takes_point = takes_point(options, outer),
		.prepares = {predicate_prepares(options->function->predicate, 0),
					 predicate_prepares(options->function->predicate, 1)},
	};
	Assert(options->key_srid == NOT_ON_KEYS || refiner->inner_takes_point);
	return refiner;
}

uint32
refiner_query_flags(const Refiner *refiner)
{
	if (refiner->options.key_srid == NOT_ON_KEYS)
		return 0;
	return GG_REGIONS | (refiner->inner.reader->key_fits != NULL ? GG_KEYS_MAY_BE_STALE : 0) |
		   (refiner->outer.met_polygon ? GG_POLYGONS : 0);
}

uint32
refiner_job_room(const Refiner *refiner)
{
	const RefinerOptions *options = &refiner->options;

	return options->column != NO_COLUMN &&
				   (options->key_srid == NOT_ON_KEYS || refiner->outer.met_shape)
			   ? pair_job_room(options->job_bytes)
			   : 0;
}

bool
refiner_operand_is_large(const Refiner *refiner)
{
	return outer_operand_is_large(&refiner->outer);
}

/* Until it has met rows, a scan is ready for both points and shapes. */
Operand *
refiner_read_outer(Refiner *refiner, ProbeBatch *probes, uint64 batch, uint64 stamp)
{
	bool fused = refiner->options.key_srid != NOT_ON_KEYS, unknown = refiner->rows_seen == 0;
	InnerForecast forecast = {
		.points = refiner->inner_takes_point && (fused || unknown || refiner->points_seen > 0),
		.shapes = !fused && (unknown || refiner->points_seen < refiner->rows_seen),
	};

	prepared_cache_age(refiner->inner.cache, batch);
	return outer_operands_read(&refiner->outer, probes, forecast, stamp);
}

void
refiner_release_outer(Refiner *refiner)
{
	outer_operands_release(&refiner->outer);
}

static inline Operand
inner_operand_read(Refiner *refiner, const Row *row)
{
	int column = refiner->options.column;
	ValueSummary summary = {VALUE_OTHER};
	Operand operand;

	if (!row_nulls(refiner->options.inner_rows, row)[column])
		refiner->inner.reader->summarize(row->values[column], &summary);
	refiner->rows_seen += summary.kind != VALUE_OTHER;
	refiner->points_seen += summary.kind == VALUE_POINT;
	operand = operand_of(&summary, NO_DISTANCE);
	if (summary.kind >= VALUE_POLYGON)
		operand.value = row->values[column];
	return operand;
}

/* Runs the tests that wait, after which nothing that was prepared of the inner side is needed. */
static void
waiting_tests_run(Refiner *refiner)
{
	if (refiner->point_job != NULL)
		pair_job_run(refiner->point_job);
	if (refiner->shape_job != NULL)
		pair_job_run(refiner->shape_job);
	prepared_release(&refiner->inner);
	pack_arena_reset(&refiner->inner_arena);
}

/* Makes way for more of the inner side, which costs the current operand what was prepared of it. */
static void
inner_side_clear(Refiner *refiner, Operand *inner)
{
	waiting_tests_run(refiner);
	inner->packed = NULL;
	if (inner->kind != VALUE_POINT)
		inner->edges = NULL;
}

static void
inner_cache_reserve(Refiner *refiner, Operand *inner, PreparedForm form)
{
	CHECK_FOR_INTERRUPTS();
	if (!prepared_lacks_room(&refiner->inner, inner->value, form))
		return;
	inner_side_clear(refiner, inner);
	prepared_cache_trim(refiner->inner.cache);
}

/* Gives a VALUE_POLYGON its edge index, or makes it a VALUE_SHAPE if it can have none. */
static void
polygon_index(Operand *polygon, PreparedHolder *holder)
{
	PreparedGeometry prepared = prepared_hold(holder, polygon->value, FORM_EDGE_INDEX);

	polygon->edges = prepared.data;
	if (prepared.data != NULL)
		polygon->srid = prepared.srid;
	else
		polygon->kind = VALUE_SHAPE;
}

static pg_noinline PairJob *
job_create(Refiner *refiner, JobKind kind)
{
	const RefinerOptions *options = &refiner->options;
	MemoryContext before = MemoryContextSwitchTo(refiner->memory);
	PairJob *job =
		pair_job_create(kind, refiner_job_room(refiner), options->index, options->counts);

	MemoryContextSwitchTo(before);
	for (uint32 inner = 0; kind == JOB_RELATE && inner <= GG_AREAS; inner++)
		for (uint32 outer = 0; outer <= GG_AREAS; outer++)
			refiner->cases[inner][outer] =
				cases_of(options->required, options->forbidden, inner, outer);
	return job;
}

/* Tries the quick tests of a point against a circle or a polygon.  Returns false if none applies.
 */
static inline bool
point_judge(Refiner *refiner, CandidatePair *pair, const Operand *outer, const Operand *inner)
{
	bool inner_is_point = inner->kind == VALUE_POINT && refiner->inner_takes_point;
	const Operand *point = inner_is_point ? inner : outer, *other = inner_is_point ? outer : inner;
	double distance = Max(outer->distance, inner->distance);

	if (point->kind != VALUE_POINT || !(inner_is_point || refiner->outer_takes_point) ||
		point->srid != other->srid)
		return false;
	if (operand_is_circle(other))
		pair->verdict = circle_judge_float64(point->x - other->x, point->y - other->y, distance);
	else if (other->kind != VALUE_POLYGON || other->edges == NULL)
		return false;
	/* In a fused search, the pair has had the test in float32 already. */
	else if (refiner->options.key_srid != NOT_ON_KEYS)
		pair->verdict = edge_index_judge_float64(other->edges, point->x, point->y, distance);
	else
	{
		if (refiner->point_job == NULL)
			refiner->point_job = job_create(refiner, JOB_REFINE);
		pair_job_add_point(refiner->point_job, pair, other->edges, point->x, point->y, distance);
	}
	return true;
}

static inline bool
may_be_packed(const Operand *operand)
{
	return operand->kind == VALUE_POINT || (operand->kind >= VALUE_POLYGON && operand->value != 0);
}

/* Returns the inner operand packed, or NULL. */
static inline const GgGeometry *
inner_packed(Refiner *refiner, Operand *inner)
{
	if (refiner->inner_arena.bytes > Min(refiner->options.packed_bytes, MOST_INNER_ARENA_BYTES))
		inner_side_clear(refiner, inner);
	if (inner->packed != NULL || !may_be_packed(inner))
		return inner->packed;
	if (inner->kind != VALUE_POINT && !value_is_small(inner->value))
		inner_cache_reserve(refiner, inner, FORM_PACKED);
	operand_pack(inner, &refiner->inner_arena, &refiner->inner);
	return inner->packed;
}

/* Outer points have no budget of their own, and are quickly packed for each pair. */
static inline const GgGeometry *
outer_packed(Refiner *refiner, Operand *outer)
{
	if (outer->kind == VALUE_POINT)
		return point_pack(&refiner->inner_arena, outer->x, outer->y);
	if (outer->packed == NULL && may_be_packed(outer))
		operand_pack(outer, &refiner->outer.arena, &refiner->outer.holder);
	return outer->packed;
}

/* Returns the size of a shape that the function could be primed with as that argument; else 0. */
static inline uint32
priming_size(const Refiner *refiner, const GgGeometry *shape, int argument)
{
	return shape != NULL && shape->dimension != GG_POINTS && refiner->prepares[argument]
			   ? shape->block_count
			   : 0;
}

/* Adds the pair to the job for any two geometries, if both can be packed. */
static void
shapes_judge(Refiner *refiner, CandidatePair *pair, Operand *outer, Operand *inner)
{
	const GgGeometry *first = inner_packed(refiner, inner), *second = outer_packed(refiner, outer);
	uint32 inner_size = priming_size(refiner, first, refiner->options.inner);
	uint32 outer_size = priming_size(refiner, second, 1 - refiner->options.inner);

	/* A large outer shape that only the function takes stays prepared by its own pairs. */
	if (second == NULL && outer->is_large)
		inner_size = 0;
	pair->priming = inner_size > outer_size ? PRIME_INNER : outer_size > 0 ? PRIME_OUTER : 0;
	if (first == NULL || second == NULL || outer->srid != inner->srid ||
		outer->distance >= LARGEST_PACKED_LENGTH)
		return;
	if (refiner->shape_job == NULL)
		refiner->shape_job = job_create(refiner, JOB_RELATE);
	pair_job_add_shapes(refiner->shape_job, pair, first, second,
						refiner->cases[first->dimension][second->dimension], outer->distance);
}

void
refine_pairs(Refiner *refiner, Operand *outer, const PairBatch *batch)
{
	bool packs = refiner->options.packs && refiner_job_room(refiner) > 0;
	const Row *row = NULL;
	Operand inner = {.kind = VALUE_OTHER};

	if (refiner->options.column == NO_COLUMN)
		return;
	for (CandidatePair *pair = batch->pairs; pair < batch->pairs + batch->count; pair++)
	{
		Operand *own = &outer[pair->probe];

		if (pair->row == NULL || (pair->flags & GG_HIT_DECIDED))
			continue;
		if (pair + PREFETCH_PAIRS < batch->pairs + batch->count)
			PREFETCH(&outer[pair[PREFETCH_PAIRS].probe]);
		if (pair->row != row)
			inner = inner_operand_read(refiner, row = pair->row);
		if (inner.kind == VALUE_POLYGON && inner.edges == NULL && inner.value != 0 &&
			own->kind == VALUE_POINT && refiner->outer_takes_point)
		{
			inner_cache_reserve(refiner, &inner, FORM_EDGE_INDEX);
			polygon_index(&inner, &refiner->inner);
		}
		if (inner.kind == VALUE_POINT && own->kind == VALUE_POLYGON && own->edges == NULL &&
			own->value != 0 && !own->is_large && refiner->inner_takes_point)
			polygon_index(own, &refiner->outer.holder);
		if (!point_judge(refiner, pair, own, &inner) && packs)
			shapes_judge(refiner, pair, own, &inner);
	}
	waiting_tests_run(refiner);
}
