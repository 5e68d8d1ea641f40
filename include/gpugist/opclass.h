/*
 * How an extension tells gpugist of a GiST operator class.  Include postgres.h first.  Nothing here
 * needs linking to gpugist, or gpugist to be loaded.  docs/opclasses.md walks through an example.
 *
 * An adapter turns keys and operands into *shapes*.  Shapes may approximate, but only outward:
 * every key that the class's consistent function accepts, on any page, must pass.  gpugist rechecks
 * with that function the hits that it cannot be certain of.
 */
#ifndef GPUGIST_OPCLASS_H
#define GPUGIST_OPCLASS_H

#include <math.h>

#include "access/stratnum.h"
#include "fmgr.h"
#include "utils/memutils.h"

#include "gpugist/box.h"

/* Counts up when a struct here changes.  gpugist goes on accepting every earlier version. */
#define GPUGIST_API_VERSION 1

#define GG_MOST_DIMENSIONS 100
#define GG_MOST_SET_WORDS 16
#define GG_MOST_HASHES 4
#define GG_MOST_KEY_BYTES 32 /* in the plane */

/* A key's bytes, detoasted and without any varlena header.  They may lie at any address. */
typedef struct GgKey
{
	const char *data;
	Size size;
	bool leaf;
} GgKey;

/* One column of one index. */
typedef struct GgColumn
{
	Oid type;       /* of the indexed values, or the base type of their domain */
	Oid input_type; /* that the class is declared for */
	Oid collation;
	const void

		/*
		 * The class's parsed options.  This and `compress` are NULL unless the column is to be
		 * searched.
		 */
		*options;
	FmgrInfo *compress;

	/* For GgOpclass.setup to set. */
	int width;  /* dimensions of a box, or 0 for those of the root's keys; words of a signature */
	int hashes; /* signatures of a set, if more than one; each must pass, and the first does most */

	/* For the adapter's own use; a change of it counts as a change of every key's shape. */
	int own;
} GgColumn;

/* Flags of a shape. */
#define GG_SHAPE_NONE 1u /* a key with no extent: it can pass only as a special key */
#define GG_SHAPE_SPECIAL                                                                           \
	2u /* a key that is, or has beneath it, a special case; see GG_SPECIALS_PASS_LEAF */
#define GG_SHAPE_INEXACT 4u     /* a probe, for which GG_EXACT does not hold */
#define GG_SHAPE_NON_FINITE 8u  /* a key whose distance is not finite, or may raise an error */
#define GG_SHAPE_NEEDS_MEMO 16u /* a probe that is right only if `declines` gets its memo */

/* Two of them under their first names, which adapters may go on using. */
#define GG_SHAPE_STRAY GG_SHAPE_SPECIAL
#define GG_SHAPE_WILD GG_SHAPE_NON_FINITE

/* The adapter fills in its family's part.  `flags` and a set's part start as zero. */
typedef struct GgShape
{
	unsigned int flags;

	/* GG_PLANE.  A key with any NaN is a special key with no extent. */
	GgBox box;

	/*
	 * GG_INTERVALS: both ends count.  Keys and probes must be mapped to integers by one function
	 * that keeps their order.  It may map different values to one; then only ties are doubtful.
	 */
	int64 low, high;

	/*
	 * GG_SETS: see gpugist_set_add().  A probe matches where shared >= least + least_per_size * the
	 * key's size.
	 */
	uint32 size;
	float least, least_per_size;
	uint32 bits[GG_MOST_HASHES][GG_MOST_SET_WORDS];

	/* GG_BOXES, rounded outward.  An axis that is NaN in the key or the probe is left out. */
	int dimensions; /* those filled in; the column's other axes are taken as 0 */
	float lows[GG_MOST_DIMENSIONS], highs[GG_MOST_DIMENSIONS];

	/* A probe may leave one palloc'd chunk here, for its operator's `test` or `measure`. */
	void *memo;
	Size memo_size;

	/*
	 * GG_TRIANGLES, within the limits of kernels/triangles.h.  An inner key is a box: its low
	 * corner, and twice its high one.  A probe is a ray, a frustum, or a box as in GG_BOXES.
	 */
	float corners[3][3];
	float origin[3], direction[3], length;
	float planes[6][4]; /* inside is a x + b y + c z + d >= 0 */
} GgShape;

/* One of the class's operators or distances, with the key on its left. */
typedef struct GgOperator
{
	StrategyNumber strategy;
	GgRelation relation;
	unsigned int flags;
	float
		widening; /* in the plane: what was added to each side of a probe; at least the tolerance */

	Oid operand_type; /* where several operators share the strategy */
	bool recheck;     /* the support function asks for a recheck of every hit */

	/*
	 * No distance of the class's may be less than the gap between the shapes, times `scale` if that
	 * is set.
	 */
	GgMetric metric;
	double scale;

	/*
	 * The operand may be toasted.  Returns false to leave it to PostgreSQL's own scan, which it
	 * must do wherever the support function might raise an error.  Raises none itself.
	 */
	bool (*probe)(const GgColumn *column, Datum operand, GgShape *probe);

	/*
	 * The rest are optional.  If `declines` is true for a leaf key that a probe meets, that probe
	 * is left to PostgreSQL's own scan too.  Only a scan's first condition gets its memo, and only
	 * if it has a `test`; the others get NULL.
	 */
	bool (*declines)(const GgColumn *column, GgKey key, const void *memo);

	/*
	 * These stand in for the consistent and distance functions on a leaf, and must agree with them.
	 */
	bool (*test)(const void *memo, GgKey key);
	double (*measure)(const void *memo, GgKey key);

	/*
	 * For a symmetric distance that needs a recheck, this computes the operator's own float8 for
	 * the easy pairs of values, which may be toasted.  It returns false for the others.  If its
	 * first results differ from the operator's, it is not used.
	 */
	bool (*shortcut)(Datum a, Datum b, double *distance);
} GgOperator;

typedef struct GgOpclass
{
	const char *name;

	/* How it is recognised: the C symbols of its functions, and who owns them. */
	const char *consistent_symbol;
	const char *distance_symbol; /* optional, where two classes share the first */
	const char *extension;       /* NULL if it is built in */
	const char *version_prefix;

	GgFamily family;
	int16 key_size; /* as pg_type.typlen */

	/* Optional.  Returns NULL, or why the column is not supported. */
	const char *(*setup)(GgColumn *column);

	/*
	 * Takes a key as it is stored, and reads nothing beyond its size.  Returns false if it is
	 * malformed, or odd enough to leave the whole scan to PostgreSQL.  A set is decoded only on
	 * leaves.
	 */
	bool (*decode)(const GgColumn *column, GgKey key, GgShape *shape);

	/* Each of these arrays ends with an entry whose strategy is 0. */
	const GgOperator *operators, *distances;

	/*
	 * This is optional, for a class in the plane whose box is all of its key.  It rebuilds the key,
	 * and images then keep no exact keys.
	 */
	void (*key_restore)(GgBox box, void *key);
} GgOpclass;

typedef struct GgRegistration
{
	struct GgRegistration *next;
	int api_version;
	const GgOpclass *opclass;
} GgRegistration;

static inline GgRegistration **
gpugist_registrations(void)
{
	return (GgRegistration **) find_rendezvous_variable("gpugist_opclasses");
}

/* Registers an adapter.  Call it from _PG_init().  The struct must last as long as the process. */
static inline void
gpugist_register_opclass(const GgOpclass *opclass)
{
	GgRegistration *registration = MemoryContextAlloc(TopMemoryContext, sizeof(GgRegistration));

	*registration = (GgRegistration){*gpugist_registrations(), GPUGIST_API_VERSION, opclass};
	*gpugist_registrations() = registration;
}

/* Adds an element that is not yet in the set. */
static inline void
gpugist_set_add(const GgColumn *column, GgShape *set, uint32 element)
{
	uint64 mixed = (element + UINT64CONST(1)) * UINT64CONST(0x9e3779b97f4a7c15);

	mixed = (mixed ^ mixed >> 29) * UINT64CONST(0xbf58476d1ce4e5b9);
	for (int hash = 0; hash < column->hashes; hash++, mixed <<= 16)
	{
		uint32 bit = (uint32) (mixed >> 48) * (uint32) column->width >> 11;

		set->bits[hash][bit / 32] |= 1u << bit % 32;
	}
	set->size++;
}

/*
 * Returns the greatest float at or below `value`.  It has no branch, as one could not be predicted.
 */
static inline float
gpugist_round_down(double value)
{
	float nearest = (float) value;
	int32 bits;

	memcpy(&bits, &nearest, sizeof(bits));
	bits -= (nearest > value) * (bits >> 31 | 1);
	memcpy(&nearest, &bits, sizeof(bits));
	return nearest;
}

static inline float
gpugist_round_up(double value)
{
	return -gpugist_round_down(-value);
}

#endif
