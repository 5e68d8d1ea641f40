/*
 * The terms that an operator class shares with gpugist's kernels.  Compiles as C, CUDA and OpenCL
 * C.
 */
#ifndef GPUGIST_BOX_H
#define GPUGIST_BOX_H

/* A key rounded outward, or a probe widened by the class's tolerance and then rounded outward. */
typedef struct __attribute__((aligned(16))) GgBox
{
	float xlo, ylo, xhi, yhi;
} GgBox;

/*
 * A probe's coordinates in the plane must lie within this, so that the arithmetic on them stays
 * finite.
 */
#define GG_PROBE_LIMIT 1e37

/* What keys and probes are turned into.  See GgShape. */
typedef enum GgFamily
{
	GG_PLANE,
	GG_INTERVALS,
	GG_BOXES,
	GG_SETS,
	GG_TRIANGLES
} GgFamily;

/* How a leaf key must lie to the probe.  Sets have no relation: their probes say what they need. */
typedef enum GgRelation
{
	GG_OVERLAPS,
	GG_CONTAINS,
	GG_WITHIN,
	GG_SAME,

	/* Triangles have these two, and GG_OVERLAPS between their bounding boxes and a box. */
	GG_HIT_BY, /* a ray */
	GG_IN_VIEW /* no plane of a frustum has all three corners outside */
} GgRelation;

/*
 * How distance is measured.  The plane has only GG_EUCLID.  Between intervals, the first three are
 * all the plain difference.
 */
typedef enum GgMetric
{
	GG_EUCLID,
	GG_TAXICAB,
	GG_CHEBYSHEV,
	GG_JACCARD,  /* 1 - shared elements / elements of the union */
	GG_LACKING,  /* 1 - shared elements / elements of the probe */
	GG_ALONG_RAY /* to where it hits a triangle; infinite if it misses */
} GgMetric;

/*
 * The relation between the shapes is the operator itself: nothing was rounded, and there is no
 * tolerance.
 */
#define GG_EXACT 1u

/* The relation between the shapes is only a filter for the operator, so every hit is doubtful. */
#define GG_NEVER_CERTAIN 2u

/*
 * A special key, which in the plane is one with a NaN, passes on inner pages; or passes on leaves,
 * as a doubtful hit.
 */
#define GG_SPECIALS_PASS_INNER 4u
#define GG_SPECIALS_PASS_LEAF 8u

/* The same two under their first names, which adapters may go on using. */
#define GG_STRAYS_PASS_INNER GG_SPECIALS_PASS_INNER
#define GG_STRAYS_PASS_LEAF GG_SPECIALS_PASS_LEAF

#endif
