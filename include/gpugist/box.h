/*
 * The two-dimensional box family: the terms into which an operator class turns keys and probes.
 * Compiles as C, CUDA and OpenCL C.
 */
#ifndef GPUGIST_BOX_H
#define GPUGIST_BOX_H

/* A key rounded outward, or a probe widened by the class's tolerance and then rounded outward. */
typedef struct __attribute__((aligned(16))) GgBox
{
	float xlo, ylo, xhi, yhi;
} GgBox;

/* Probe coordinates must lie within this, so that the arithmetic on them stays finite. */
#define GG_PROBE_LIMIT 1e37

/* How a leaf key must lie to the probe. */
typedef enum GgRelation
{
	GG_OVERLAPS,
	GG_CONTAINS,
	GG_WITHIN,
	GG_SAME
} GgRelation;

/* Boxes are the class's own keys and probes: nothing was rounded and there is no tolerance. */
#define GG_EXACT 1u
/* The box test is only a first step, so every hit is doubtful. */
#define GG_NEVER_CERTAIN 2u
/* A NaN key matches nothing, unless these let it pass on inner pages or on leaves. */
#define GG_NAN_PASSES_INNER 4u
#define GG_NAN_PASSES_LEAF 8u

/* Set by gpugist, for a search that keeps few hits: by distance; among those that match a box. */
#define GG_ORDERED 16u
#define GG_WINDOWED 32u

typedef struct GgQuery
{
	unsigned int relation; /* a GgRelation */
	unsigned int flags;
	float widening;    /* what was added to each side of a probe; at least the tolerance */
	unsigned int keep; /* set by gpugist: the most entries to find for a probe, or 0 for all */
} GgQuery;

#endif
