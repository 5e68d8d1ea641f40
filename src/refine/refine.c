#include "postgres.h"

#include "port/pg_bitutils.h"

#include "engine/grid.h"
#include "refine/refine.h"

#define PREFETCH_PAIRS 6
#define SMALL_SHAPE_BYTES 256 /* as much of a row or value as is prefetched */

/*
 * For priming, a small shape that is not packed counts as so many blocks, and a large one as more.
 */
#define SMALL_SHAPE_BLOCKS 8

struct Refiner
{
	RefinerOptions options;
	Sides sides;

	/* May the quick tests for points take the point from this side? */
	bool inner_takes_point, outer_takes_point;
	bool has_cases;
	Cases cases[GG_AREAS + 1][GG_AREAS + 1]; /* by the inner and the outer dimension */
	uint64 rows_seen, points_seen;
};

static bool
takes_point(const RefinerOptions *options, int argument)
{
	return options->forbidden == 0 && pg_popcount32(options->required) == 1 &&
		   options->spheroids == NULL && predicate_takes_point(options->predicate, argument);
}

Refiner *
refiner_create(const RefinerOptions *options)
{
	Refiner *refiner = palloc(sizeof(Refiner));

	*refiner = (Refiner){
		.options = *options,
		.inner_takes_point = takes_point(options, 0),
		.outer_takes_point = takes_point(options, 1),
	};
	sides_init(&refiner->sides, &options->sides);
	Assert(options->sides.key_srid == NOT_ON_KEYS || refiner->inner_takes_point);
	return refiner;
}

static inline bool
is_fused(const Refiner *refiner)
{
	return refiner->options.sides.key_srid != NOT_ON_KEYS;
}

uint32
refiner_query_flags(const Refiner *refiner)
{
	if (!is_fused(refiner))
		return 0;
	return GG_REGIONS | (refiner->sides.inner.reader->key_fits != NULL ? GG_KEYS_MAY_BE_STALE : 0) |
		   (refiner->sides.outer.met_polygon ? GG_POLYGONS : 0);
}

uint32
refiner_job_room(const Refiner *refiner)
{
	return sides_read_rows(&refiner->sides) &&
				   (!is_fused(refiner) || refiner->sides.outer.met_shape)
			   ? pair_job_room(refiner->options.sides.job_bytes)
			   : 0;
}

bool
refiner_packs_rows(const Refiner *refiner)
{
	return refiner->options.packs && !is_fused(refiner) && refiner->sides.outer.met_shape &&
		   (refiner->rows_seen == 0 || refiner->points_seen < refiner->rows_seen);
}

Size
refiner_operand_bytes(const Refiner *refiner)
{
	return outer_operand_bytes(&refiner->sides.outer);
}

/* Until it has met rows, a scan is ready for both points and shapes. */
Operand *
refiner_read_outer(Refiner *refiner, ProbeBatch *probes, uint64 batch, uint64 stamp)
{
	bool fused = is_fused(refiner), unknown = refiner->rows_seen == 0;
	InnerForecast forecast = {
		.points = refiner->inner_takes_point && (fused || unknown || refiner->points_seen > 0),
		.shapes = !fused && (unknown || refiner->points_seen < refiner->rows_seen),
	};

	prepared_cache_age(refiner->sides.inner.cache, batch);
	return outer_operands_read(&refiner->sides.outer, probes, forecast, stamp);
}

void
refiner_release_outer(Refiner *refiner)
{
	outer_operands_release(&refiner->sides.outer);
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

/* Tries the quick tests of a point against a circle or polygon.  Returns false if none applies. */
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
	else if (is_fused(refiner))
		pair->verdict = edge_index_judge_float64(other->edges, point->x, point->y, distance);
	else
		pair_job_add_point(sides_job(&refiner->sides, JOB_REFINE), pair, other->edges, point->x,
						   point->y, distance);
	return true;
}

/* A point is tested by other code, which would gain nothing by a shape that is not packed. */
static inline bool
may_prime(const Operand *shape, const GgGeometry *packed, const Operand *other)
{
	return shape->is_readable &&
		   (packed != NULL ? packed->dimension != GG_POINTS : other->kind != VALUE_POINT);
}

/* A large shape that only the function takes must stay prepared there, even if it cannot prime. */
static inline uint32
priming_weight(const Operand *shape, const GgGeometry *packed, bool primes)
{
	if (packed != NULL)
		return primes ? packed->block_count : 0;
	return shape->is_large ? PG_UINT32_MAX : primes ? SMALL_SHAPE_BLOCKS : 0;
}

/*
 * PostgreSQL's own plan seldom meets one small inner row twice running.  So that row primes only
 * where the function could otherwise fail, which takes a polygon.
 */
static inline uint8
priming_of(const Operand *outer, const GgGeometry *packed, const Operand *inner)
{
	bool with_outer = may_prime(outer, packed, inner);
	bool with_inner =
		may_prime(inner, inner->packed, outer) &&
		(inner->is_large || inner->kind == VALUE_POLYGON || outer->kind == VALUE_POLYGON);

	return (with_inner ? PRIME_INNER : 0) | (with_outer ? PRIME_OUTER : 0) |
		   (priming_weight(inner, inner->packed, with_inner) >
					priming_weight(outer, packed, with_outer)
				? PRIME_INNER_FIRST
				: 0);
}

/* Is the SRID of a shape, or of any small value, the one that it has been read to have? */
static inline bool
srid_is_known(const Operand *operand)
{
	return !operand->is_large || operand->is_readable;
}

static pg_noinline void
cases_fill(Refiner *refiner)
{
	for (uint32 inner = 0; inner <= GG_AREAS; inner++)
		for (uint32 outer = 0; outer <= GG_AREAS; outer++)
			refiner->cases[inner][outer] =
				cases_of(refiner->options.required, refiner->options.forbidden, inner, outer);
	refiner->has_cases = true;
}

static pg_attribute_always_inline void
probe_judge(Sides *sides, CandidatePair *pair, const GgRelateProbe *probe)
{
	GgVerdict verdict = probe->distance.most < 0
							? grid_relate(probe, probe_geometry(probe, 0), probe_geometry(probe, 1))
							: GG_DOUBTFUL;

	if (verdict != GG_DOUBTFUL)
		pair->verdict = verdict;
	else
		job_probe_write(pair_job_add_shapes(sides_job(sides, JOB_RELATE), pair), probe);
}

/* Tests the pair as any two geometries, if both can be packed. */
static void
shapes_judge(Refiner *refiner, CandidatePair *pair, Operand *outer, Operand *inner)
{
	Sides *sides = &refiner->sides;
	const GgGeometry *first, *second;
	float distance = (float) outer->distance;
	GgRelateProbe probe;

	sides_begin_pair(sides, inner);
	first = sides_pack_inner(sides, inner);
	second = sides_pack_outer(sides, outer);
	if (outer->srid != inner->srid || !srid_is_known(outer) || !srid_is_known(inner))
		return;
	pair->priming = priming_of(outer, second, inner);
	if (first == NULL || second == NULL || outer->distance >= LARGEST_PACKED_LENGTH)
		return;
	pair->priming |= PRIME_FRESH_INNER | PRIME_FRESH_OUTER;
	if (!refiner->has_cases)
		cases_fill(refiner);
	probe = relate_probe(first, second, refiner->cases[first->dimension][second->dimension],
						 (GgBracket){distance, distance});
	probe_judge(sides, pair, &probe);
}

static inline void
plane_judge(Refiner *refiner, CandidatePair *pair, Operand *outer, Operand *inner, bool packs)
{
	Sides *sides = &refiner->sides;

	if (inner->kind == VALUE_POLYGON && inner->edges == NULL && inner->value != 0 &&
		outer->kind == VALUE_POINT && refiner->outer_takes_point)
	{
		sides_reserve_inner(sides, inner, FORM_EDGE_INDEX);
		polygon_index(inner, &sides->inner);
	}
	if (inner->kind == VALUE_POINT && outer->kind == VALUE_POLYGON && outer->edges == NULL &&
		outer->value != 0 && !outer->is_large && refiner->inner_takes_point)
		polygon_index(outer, &sides->outer.holder);
	if (!point_judge(refiner, pair, outer, inner) && packs)
		shapes_judge(refiner, pair, outer, inner);
}

/*
 * Returns the pair's spheroid, or NULL.  One that may not be asked for yet is left to the primer.
 */
static inline const Spheroid *
spheroid_of(const Refiner *refiner, CandidatePair *pair, const Operand *outer, bool all_wanted)
{
	Spheroids *spheroids = refiner->options.spheroids;
	const Spheroid *spheroid;

	if (spheroids_find(spheroids, outer, &spheroid))
		return spheroid;
	if (all_wanted)
		spheroids_learn(spheroids, outer->srid);
	else
		pair->priming |= PRIME_OUTER;
	spheroids_find(spheroids, outer, &spheroid);
	return spheroid;
}

/*
 * For a point and a shape on the sphere.  All the pairs of an outer or large shape that is not
 * packed go to the function one after another, which then prepares it by itself.
 */
static inline uint8
sphere_priming(const Operand *inner, bool is_packed)
{
	uint8 priming = PRIME_OUTER | PRIME_FRESH_OUTER | PRIME_FRESH_INNER;

	if (is_packed)
		return priming | PRIME_INNER | (inner->is_large ? PRIME_INNER_FIRST : 0);
	return inner->kind >= VALUE_POLYGON && !inner->is_large ? priming : 0;
}

/* On the sphere, one of the two must be a point. */
static inline void
sphere_judge(Refiner *refiner, CandidatePair *pair, Operand *outer, Operand *inner, bool all_wanted)
{
	Sides *sides = &refiner->sides;
	Predicate predicate = refiner->options.predicate;
	bool inner_is_point = inner->kind == VALUE_POINT, outer_is_point = outer->kind == VALUE_POINT;
	const GgGeometry *shape = NULL;
	const Spheroid *spheroid;
	GgRelateProbe probe;

	if (inner_is_point != outer_is_point)
	{
		sides_begin_pair(sides, inner);
		shape = inner_is_point ? sides_pack_outer(sides, outer) : sides_pack_inner(sides, inner);
		if (outer->srid == inner->srid)
			pair->priming = sphere_priming(inner, shape != NULL);
	}
	if ((shape == NULL && !(inner_is_point && outer_is_point)) || outer->srid != inner->srid ||
		(spheroid = spheroid_of(refiner, pair, outer, all_wanted)) == NULL)
		return;
	if (shape == NULL)
		pair_job_add_chord(sides_job(sides, JOB_REFINE), pair, spheroid, inner->normal,
						   outer->normal, Max(outer->distance, 0));
	else if (geodetic_probe_make(&probe, inner_is_point ? predicate : predicate_converse(predicate),
								 (inner_is_point ? inner : outer)->normal, shape, spheroid,
								 outer->distance, point_room(&sides->inner_arena)))
		probe_judge(sides, pair, &probe);
}

static inline void
lines_prefetch(const void *start)
{
	for (int at = 0; at < SMALL_SHAPE_BYTES; at += GG_ROW_BYTES)
		PREFETCH((const char *) start + at);
}

/* An outer operand must have arrived before its value can be asked for. */
static inline void
pairs_prefetch(const CandidatePair *pair, const Operand *outer)
{
	const CandidatePair *near = pair + PREFETCH_PAIRS, *far = near + PREFETCH_PAIRS;
	const Operand *operand = &outer[near->probe];

	if (far->verdict != GG_MISS)
	{
		PREFETCH(&outer[far->probe]);
		PREFETCH(&outer[far->probe].kind);
	}
	if (near->verdict == GG_MISS)
		return;
	if (near->row != near[-1].row || near[-1].verdict == GG_MISS)
		lines_prefetch(near->row);
	if (operand->kind >= VALUE_POLYGON && !operand->is_large)
		lines_prefetch(operand->packed != NULL ? (const void *) operand->packed
											   : DatumGetPointer(operand->value));
}

void
refine_pairs(Refiner *refiner, Operand *outer, const PairBatch *batch, bool all_wanted)
{
	bool packs = refiner->options.packs && refiner_job_room(refiner) > 0;
	const Row *row = NULL;
	Operand inner = {.kind = VALUE_OTHER};

	if (!sides_read_rows(&refiner->sides))
		return;
	for (CandidatePair *pair = batch->pairs; pair < batch->pairs + batch->count; pair++)
	{
		if (pair + 2 * PREFETCH_PAIRS < batch->pairs + batch->count)
			pairs_prefetch(pair, outer);
		if (pair->row == NULL || pair->verdict == GG_MISS || (pair->flags & GG_HIT_DECIDED))
			continue;
		if (pair->row != row)
		{
			sides_read_inner(&refiner->sides, row = pair->row, &inner);
			refiner->rows_seen += inner.kind != VALUE_OTHER;
			refiner->points_seen += inner.kind == VALUE_POINT;
		}
		if (refiner->options.spheroids != NULL)
			sphere_judge(refiner, pair, &outer[pair->probe], &inner, all_wanted);
		else
			plane_judge(refiner, pair, &outer[pair->probe], &inner, packs);
	}
	sides_flush(&refiner->sides);
}
