#include "postgres.h"

#include "miscadmin.h"

#include "refine/pair_job.h"
#include "refine/refine.h"

struct Refiner
{
	RefinerOptions options;
	MemoryContext memory;
	OuterReader outer;
	PreparedHolder inner; /* which has the inner side's ValueReader */
	bool inner_takes_point;
	uint64 rows_seen, points_seen;
	PairJob *job; /* made when it is first needed */
};

Refiner *
refiner_create(const RefinerOptions *options)
{
	Refiner *refiner = palloc(sizeof(Refiner));
	const ExactFunction *function = options->function;
	uint64 *built = &options->counts->polygons_indexed;
	int inner = options->inner, outer = 1 - inner;

	*refiner = (Refiner){
		.options = *options,
		.memory = CurrentMemoryContext,
		.outer = {options->outer,
				  options->distance,
				  options->context,
				  predicate_takes_point(function->predicate, outer),
				  options->key_srid,
				  {options->outer_cache, function->readers[outer], built},
				  scratch_make()},
		.inner = {options->inner_cache, function->readers[inner], built},
		.inner_takes_point = predicate_takes_point(function->predicate, inner),
	};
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

	return options->column != NO_COLUMN && options->key_srid == NOT_ON_KEYS
			   ? pair_job_room(options->job_bytes)
			   : 0;
}

bool
refiner_operand_is_large(const Refiner *refiner)
{
	return outer_operand_is_large(&refiner->outer);
}

const Operand *
refiner_read_outer(Refiner *refiner, ProbeBatch *probes, uint64 batch, uint64 stamp)
{
	/* A scan that has met rows, and no point among them, is unlikely to need an edge index. */
	bool expects_points =
		refiner->inner_takes_point && (refiner->options.key_srid != NOT_ON_KEYS ||
									   refiner->rows_seen == 0 || refiner->points_seen > 0);

	prepared_cache_age(refiner->inner.cache, batch);
	return outer_operands_read(&refiner->outer, probes, expects_points, stamp);
}

void
refiner_release_outer(Refiner *refiner)
{
	prepared_release(&refiner->outer.holder);
}

static inline Operand
inner_operand_read(Refiner *refiner, const Row *row)
{
	int column = refiner->options.column;
	ValueSummary summary = {VALUE_OTHER};

	if (!row_nulls(refiner->options.inner_rows, row)[column])
		refiner->inner.reader->summarize(row->values[column], &summary);
	refiner->rows_seen++;
	refiner->points_seen += summary.kind == VALUE_POINT;
	return operand_of(&summary, NO_DISTANCE);
}

/* Runs the tests that wait, after which no inner polygon is needed. */
static void
waiting_tests_run(Refiner *refiner)
{
	if (refiner->job != NULL)
		pair_job_run(refiner->job);
	prepared_release(&refiner->inner);
}

static void
inner_polygon_prepare(Refiner *refiner, const Row *row, Operand *inner)
{
	Datum value = row->values[refiner->options.column];
	PreparedGeometry prepared;

	if (prepared_lacks_room(&refiner->inner, value))
	{
		waiting_tests_run(refiner);
		prepared_cache_trim(refiner->inner.cache);
	}
	CHECK_FOR_INTERRUPTS();
	prepared = prepared_hold(&refiner->inner, value);
	inner->edges = prepared.edges;
	inner->srid = prepared.srid;
	if (prepared.edges == NULL)
		inner->kind = VALUE_OTHER;
}

static pg_noinline void
job_create(Refiner *refiner)
{
	MemoryContext before = MemoryContextSwitchTo(refiner->memory);

	refiner->job =
		pair_job_create(refiner_job_room(refiner), refiner->options.index, refiner->options.counts);
	MemoryContextSwitchTo(before);
}

/* Gives the pair its verdict, or adds it to the job. */
static inline void
pair_judge(Refiner *refiner, CandidatePair *pair, const Operand *outer, const Operand *inner)
{
	bool inner_is_point = inner->kind == VALUE_POINT && refiner->inner_takes_point;
	const Operand *point = inner_is_point ? inner : outer, *other = inner_is_point ? outer : inner;
	double distance = Max(outer->distance, inner->distance);

	if (point->kind != VALUE_POINT || point->srid != other->srid)
		return;
	if (operand_is_circle(other))
		pair->verdict = circle_judge_float64(point->x - other->x, point->y - other->y, distance);
	if (other->kind != VALUE_POLYGON || other->edges == NULL)
		return;
	/* In a fused search, the pair has had the test in float32 already. */
	if (refiner->options.key_srid != NOT_ON_KEYS)
	{
		pair->verdict = edge_index_judge_float64(other->edges, point->x, point->y, distance);
		return;
	}
	if (refiner->job == NULL)
		job_create(refiner);
	pair_job_add(refiner->job, pair, other->edges, point->x, point->y, distance);
}

void
refine_pairs(Refiner *refiner, const Operand *outer, const PairBatch *batch)
{
	const Row *row = NULL;
	Operand inner = {.kind = VALUE_OTHER};

	if (refiner->options.column == NO_COLUMN)
		return;
	for (CandidatePair *pair = batch->pairs; pair < batch->pairs + batch->count; pair++)
	{
		if (pair->row == NULL || (pair->flags & GG_HIT_DECIDED))
			continue;
		if (pair->row != row)
			inner = inner_operand_read(refiner, row = pair->row);
		if (inner.kind == VALUE_POLYGON && inner.edges == NULL &&
			outer[pair->probe].kind == VALUE_POINT)
			inner_polygon_prepare(refiner, row, &inner);
		if (inner.kind != VALUE_OTHER)
			pair_judge(refiner, pair, &outer[pair->probe], &inner);
	}
	waiting_tests_run(refiner);
}
