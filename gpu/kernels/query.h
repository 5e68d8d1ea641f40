/*
 * What is searched for.  An index on one column in the plane has a traversal of its own.  Any other
 * is *wide*: its blocks are rows of 16 words, the first of flags and then some for each column, and
 * its query has a *part* for each column that it tests.
 */
#ifndef GG_QUERY_H
#define GG_QUERY_H

#ifndef __OPENCL_VERSION__
#include "kernels/tree.h"
#endif

#define GG_MOST_PARTS 4u /* and vectorized columns */

/* Flags of a query, beside the public ones.  One that keeps few goes by distance, or tests, or
 * both. */
#define GG_ORDERED 16u
#define GG_MESH 0x10000u /* it tests triangles; see mesh.h */
#define GG_WINDOWED 32u
#define GG_IN_STEP 128u /* its dives skip no node, so that the threads of a GPU stay together */
#define GG_FLAT 64u     /* it has only sets, which no inner key prunes */

/* In the plane, its probes are those of region.h: to search with, or with no search, to test. */
#define GG_REGIONS 256u
#define GG_PAIRS 512u
#define GG_POLYGONS 1024u /* some of the regions are polygons; it affects only speed */
#define GG_KEYS_MAY_BE_STALE 2048u
#define GG_REGION_BOXES 3u

/* An entry's flags, for the column numbered n among the vectorized ones. */
#define GG_ENTRY_NONE(n) (1u << (n)) /* NULL, or with no extent */
#define GG_ENTRY_SPECIAL(n) (0x100u << (n))
#define GG_ENTRY_SOME_NONE(n) (0x10000u << (n)) /* of a bound: one of its entries is */

/*
 * Rows of a column, and boxes of a probe's part:
 *
 *     intervals   16 lows, then 16 highs, of 64 bits   GgSpanLimits; to order by, its a and d
 *     boxes       a low and a high for each dimension  GgAxisLimits for each; likewise
 *     sets        the size, then each signature        GgSetNeed and the signature, for each hash
 *     triangles   see mesh.h
 */
typedef struct GgPart
{
	uint8_t family, column;
	uint8_t width, hashes;
	uint16_t row, at; /* in a block, and in a probe */
	uint32_t flags;   /* the public ones; for a distance, its GgMetric */
} GgPart;

typedef struct GgQuery
{
	/* In the plane, as in a GgOperator. */
	uint32_t relation, flags;
	float widening;

	uint32_t keep; /* the most entries to find for a probe, or 0 for all */

	uint16_t rows; /* of a block; 0 unless it is wide */
	uint16_t probe_boxes;
	uint32_t part_count;
	GgPart parts[GG_MOST_PARTS], order;
	float scale;
} GgQuery;

#define ROW(type, block, row)                                                                      \
	((GG_GLOBAL const type *) ((GG_GLOBAL const char *) (block) + (size_t) (row) *GG_ROW_BYTES))
#define PROBE_PART(type, probe, at) ((GG_GLOBAL const type *) ((probe) + (at)))

/* A wide probe starts with this. */
typedef struct GgProbeHead
{
	GgBox locator;      /* stands for it wherever probes are put in order */
	uint32_t inexact;   /* a bit for each part */
	float direction[3]; /* of a ray, as it was given; only the host reads it */
} GgProbeHead;

/* A key passes if a <= low <= b and c <= high <= d.  All that holds it passes b and c. */
typedef struct GgSpanLimits
{
	int64_t a, b, c, d;
} GgSpanLimits;

typedef struct GgAxisLimits
{
	float a, b, c, d;
} GgAxisLimits;

/* `slack` is the probe's elements that have no bit of their own.  `least` counts bits. */
typedef struct GgSetNeed
{
	float least, least_per_size, size, slack;
} GgSetNeed;

GG_INLINE uint32_t
query_rows(const GgQuery *query)
{
	return query->rows != 0 ? query->rows : GG_PLANE_ROWS;
}

/* In the plane, a probe is one box; an ordered one with a window is its origin and then that. */
GG_INLINE uint32_t
query_boxes(const GgQuery *query)
{
	if (query->rows != 0)
		return query->probe_boxes;
	if (query->flags & (GG_REGIONS | GG_PAIRS))
		return GG_REGION_BOXES;
	return (query->flags & GG_ORDERED) && (query->flags & GG_WINDOWED) ? 2 : 1;
}

/* The most hits that a probe of a query which keeps few can have. */
GG_INLINE uint32_t
query_hits(const GgQuery *query)
{
	return query->keep - ((query->flags & GG_ORDERED) != 0);
}

#endif
