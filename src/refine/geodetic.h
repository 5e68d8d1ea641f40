/* Exact tests of a point on the sphere against another value; engine/sphere.h has the method. */
#ifndef GG_GEODETIC_H
#define GG_GEODETIC_H

#include "refine/operands.h"

/*
 * The spheroids of the SRIDs that one call has met.  Asking for one can fail, as the function
 * itself does for an unknown SRID.  So it is done only where the function is sure to be called.
 */
typedef struct Spheroids
{
	Oid function;
	const ValueReader *reader;
	MemoryContext memory;
	List *known;
} Spheroids;

/* Asks for an SRID's spheroid, unless that was done. */
extern void spheroids_learn(Spheroids *spheroids, int32 srid);

/* Learns and finds the spheroid of one operand, in the current memory context. */
extern const Spheroid *spheroid_look_up(Oid function, const ValueReader *reader,
										const Operand *operand);

/*
 * Sets *spheroid to that on which an operand's distance is measured, or to NULL if the kernels do
 * not take it.  Any will do for one with no distance.  Returns false if it is still to be learned.
 */
extern bool spheroids_find(const Spheroids *spheroids, const Operand *operand,
						   const Spheroid **spheroid);

/*
 * Makes the test of `predicate`, as seen from the point, against a projected shape.  The point is
 * packed into `room`.  Returns false if it is left to the function.
 */
extern bool geodetic_probe_make(GgRelateProbe *probe, Predicate predicate, Vector3 normal,
								const GgGeometry *shape, const Spheroid *spheroid, double distance,
								PackedPoint *room);

#endif
