/*
 * A GgQuery says what all the probes of a job search for.
 *
 * An index on one column of two-dimensional boxes is *in the plane*, and has a traversal of its
 * own.  Any other index is *wide*: its blocks are rows of 16 words, one word for each entry.  The
 * first row has the entries' flags, and then each column has some rows.  A wide query has a *part*
 * for each column that it tests.
 */
#ifndef GG_QUERY_H
#define GG_QUERY_H

#ifndef __OPENCL_VERSION__
#include "kernels/tree.h"
#endif

#define GG_MOST_PARTS 4u /* and vectorized columns */

/*
 * Flags of a query, beside the public ones of gpugist/box.h.  A query with a `keep` orders its
 * entries by distance (GG_ORDERED), or tests them against conditions (GG_WINDOWED), or does both.
 */
#define GG_ORDERED 16u
#define GG_MESH 0x10000u /* it tests triangles; see mesh.h */
#define GG_WINDOWED 32u
#define GG_IN_STEP 128u /* its DFS prunes no node, so that a GPU's threads stay together */
#define GG_FLAT 64u     /* it has only sets, which no inner key prunes */

/*
 * These are for queries in the plane whose probes are the GgRegions of region.h.  GG_REGIONS asks
 * for a traversal with fused refinement, and GG_REFINE for refinement alone.
 */
#define GG_REGIONS 256u
#define GG_REFINE 512u
#define GG_POLYGONS 1024u /* some of the regions are polygons; it affects only speed */
#define GG_KEYS_MAY_BE_STALE 2048u

/* With GG_REFINE, these say that the probes are GgRelateProbes, for relate.h or for measure.h. */
#define GG_RELATE 4096u
#define GG_MEASURE 8192u

/* A fused join, of which the query says only the kind: with GG_RELATE, GG_ORDERED or neither. */
#define GG_JOIN 16384u

#define GG_REGION_BOXES 3u

/* A family that only gpugist's own adapters use, and a flag of its parts.  See GgStringLimits. */
#define GG_STRINGS ((GgFamily) (GG_TRIANGLES + 1))
#define GG_BY_PREFIX 0x10000u

/* An entry's flags, for the column numbered n among the vectorized ones. */
#define GG_ENTRY_NONE(n) (1u << (n)) /* NULL, or with no extent */
#define GG_ENTRY_SPECIAL(n) (0x100u << (n))
#define GG_ENTRY_SOME_NONE(n) (0x10000u << (n)) /* of a bound: one of its entries is */

/*
 * A GgPart says where one column lies in a block, and where its condition lies in a probe.  For
 * each family, these are the rows of the column, and the boxes (units of 16 bytes) of the probe:
 *
 *     intervals   16 lows, then 16 highs, of 64 bits   GgSpanLimits; to order by, its a and d
 *     boxes       a low and a high for each dimension  GgAxisLimits for each; likewise
 *     sets        the size, then each signature        GgSetNeed and the signature, for each hash
 *     strings     the prefix, then a low and a high    GgStringLimits, then GgWordLimits for each
 *                 for each word                        word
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
	/* For a query in the plane, these are as in its GgOperator. */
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
	GgBox locator;      /* stands for the probe when probes are sorted along the curve */
	uint32_t inexact;   /* a bit for each part that is only approximate */
	float direction[3]; /* of a ray, as it was given; only the host reads it */
} GgProbeHead;

/*
 * A key matches if a <= low <= b and c <= high <= d.  Every key above a match in the tree passes
 * the tests against b and c.
 */
typedef struct GgSpanLimits
{
	int64_t a, b, c, d;
} GgSpanLimits;

typedef struct GgAxisLimits
{
	float a, b, c, d;
} GgAxisLimits;

/*
 * An entry of strings has its first and its last, which are the same on a leaf, as words in the
 * order of their significance.  It matches if that range meets the probe's, over the first `count`
 * words.  Its *prefix* is the size in bytes of the shortest of its strings with which the last
 * begins.  Under GG_BY_PREFIX its range goes on to all that begins so, which finds the keys that a
 * probe begins with.
 *
 * In a block, the first words that all the strings share lie side by side at the start of those
 * words' rows, and their number is above the first lane's prefix.
 */
#define GG_SHARED_WORDS_SHIFT 16u
#define GG_PREFIX_MASK ((1u << GG_SHARED_WORDS_SHIFT) - 1)

typedef struct GgStringLimits
{
	uint32_t count, unused[3];
} GgStringLimits;

typedef struct GgWordLimits
{
	uint32_t low, high;
} GgWordLimits;

/*
 * What a key's signature must share with the probe's: at least `least` bits, and `least_per_size`
 * more for each element of the key.  `size` is the number of the probe's elements, and `slack` the
 * number of those that have no bit of their own.
 */
typedef struct GgSetNeed
{
	float least, least_per_size, size, slack;
} GgSetNeed;

GG_INLINE uint32_t
query_rows(const GgQuery *query)
{
	return query->rows != 0 ? query->rows : GG_PLANE_ROWS;
}

/*
 * Returns the size of a probe, in boxes.  In the plane a probe is one box, but that of an ordered
 * query with a condition is two: its origin, and then its window.
 */
GG_INLINE uint32_t
query_boxes(const GgQuery *query)
{
	if (query->rows != 0)
		return query->probe_boxes;
	if (query->flags & (GG_REGIONS | GG_REFINE))
		return GG_REGION_BOXES;
	return (query->flags & GG_ORDERED) && (query->flags & GG_WINDOWED) ? 2 : 1;
}

/*
 * Returns the most hits that a probe of a depth-first query can have.  An ordered query keeps one
 * more candidate, which only gives the distance bound.
 */
GG_INLINE uint32_t
query_hits(const GgQuery *query)
{
	return query->keep - ((query->flags & GG_ORDERED) != 0);
}

#endif
