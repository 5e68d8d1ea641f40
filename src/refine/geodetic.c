#include "postgres.h"

#include "refine/geodetic.h"
#include "refine/pair_job.h"

typedef struct KnownSpheroid
{
	int32 srid;
	bool is_taken;
	Spheroid true_shape, sphere;
} KnownSpheroid;

static const KnownSpheroid *
known_find(const Spheroids *spheroids, int32 srid)
{
	ListCell *cell;

	foreach(cell, spheroids->known)
		if (((const KnownSpheroid *) lfirst(cell))->srid == srid)
			return lfirst(cell);
	return NULL;
}

/* The mean radius is (2a + b) / 3.  For a sphere, rounding may make b seem a little more than a. */
void
spheroids_learn(Spheroids *spheroids, int32 srid)
{
	MemoryContext before;
	KnownSpheroid *known;
	double major, mean;

	if (known_find(spheroids, srid) != NULL)
		return;
	before = MemoryContextSwitchTo(spheroids->memory);
	spheroids->reader->spheroid(spheroids->function, srid, &major, &mean);
	known = palloc(sizeof(KnownSpheroid));
	known->srid = srid;
	known->is_taken = mean <= major * (1 + 0x1p-40) &&
					  spheroid_make(&known->true_shape, major, Min(3 * mean - 2 * major, major)) &&
					  spheroid_make(&known->sphere, mean, mean);
	spheroids->known = lappend(spheroids->known, known);
	MemoryContextSwitchTo(before);
}

bool
spheroids_find(const Spheroids *spheroids, const Operand *operand, const Spheroid **spheroid)
{
	static const Spheroid unit = {1, 1, 1, 1, 1};
	const KnownSpheroid *known;

	*spheroid = &unit;
	if (operand->distance < 0)
		return true;
	known = known_find(spheroids, operand->srid);
	*spheroid = known == NULL || !known->is_taken ? NULL
				: operand->is_round               ? &known->sphere
												  : &known->true_shape;
	return known != NULL;
}

const Spheroid *
spheroid_look_up(Oid function, const ValueReader *reader, const Operand *operand)
{
	Spheroids spheroids = {function, reader, CurrentMemoryContext};
	const Spheroid *spheroid;

	spheroids_learn(&spheroids, operand->srid);
	spheroids_find(&spheroids, operand, &spheroid);
	return spheroid;
}

/* On the outline itself the function's rules are its own, unless that lies within a distance. */
bool
geodetic_probe_make(GgRelateProbe *probe, Predicate predicate, Vector3 normal,
					const GgGeometry *shape, const Spheroid *spheroid, double distance,
					PackedPoint *room)
{
	Cases cases = {cases_with(GG_MEET), ~cases_with(GG_MEET)};
	GgBracket planar;
	double xy[2];

	if (predicate == PREDICATE_COVERS ||
		(predicate == PREDICATE_COVERED_BY && shape->dimension != GG_AREAS) ||
		!point_project(geometry_projection(shape), spheroid, normal, distance, xy, &planar) ||
		!geometry_pack_point(room, xy[0], xy[1]))
		return false;
	if (planar.least <= shape->slack)
		cases.passes &= ~cases_with(GG_CONTACT);
	*probe = relate_probe(&room->geometry, shape, cases, planar);
	/* A test without a distance would take lone points that nearly coincide to be apart. */
	if (distance < 0 && shape->dimension == GG_POINTS)
		probe->distance = (GgBracket){0, 0};
	return true;
}
