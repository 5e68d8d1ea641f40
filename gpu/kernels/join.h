/*
 * A *fused join*: scan, filters, search, exact test and aggregates, as one job over column images.
 *
 * The rows of the *build* side are in a packed tree, and each row of the *probe* side searches it.
 * Both sides come in segments.  A segment has an image of its keys, perhaps one of its prepared
 * shapes, and one for each *input*: a column that a filter, a group or an aggregate reads.  Every
 * input is an integer that orders as the column's values do.
 *
 * What a kernel cannot be certain of goes to the host as an *open* pair, and counts for nothing
 * yet.
 */
#ifndef GG_KERNELS_JOIN_H
#define GG_KERNELS_JOIN_H

#ifndef __OPENCL_VERSION__
#include "kernels/cell_map.h"
#include "kernels/inputs.h"
#endif

#define GG_PROBE_SIDE 0u
#define GG_BUILD_SIDE 1u
#define GG_SIDES 2u

#define GG_SIDE_INPUTS 16u
#define GG_MOST_TESTS 96u
#define GG_MOST_FOLDS 48u
#define GG_MOST_FORMULAS 8u
#define GG_MOST_TERMS 64u
#define GG_MOST_GROUP_KEYS 8u
#define GG_MOST_NEAREST 32u
#define GG_TREE_LEVELS 7u

/* A row's *place* is its segment and its number there.  The four bits above are for others' use. */
#define GG_ROW_BITS 18u
#define GG_MOST_SEGMENTS 1023u
#define GG_PLACE_BITS 28u
#define GG_PLACE ((1u << GG_PLACE_BITS) - 1u)
#define GG_NO_ROW GG_PLACE /* the missing side of a row that has no match */

typedef enum GgKeyKind
{
	GG_KEY_NULL,       /* it matches nothing */
	GG_KEY_EMPTY,      /* it may match only its like, and wild keys */
	GG_KEY_WILD,       /* it may match anything */
	GG_KEY_OTHER,      /* a box, of a value that only the SQL function takes */
	GG_KEY_BOX,        /* a box, of a value that may have a prepared form */
	GG_KEY_POINT,      /* a GgVertex */
	GG_KEY_SPAN,       /* the low and the high end, of 64 bits each */
	GG_KEY_ROUGH_SPAN, /* the same, where equal ends may stand for unequal values */
	GG_KEY_ON_SPHERE   /* x, y, z in GG_SPHERE_UNITS; then longitude and latitude as floats */
} GgKeyKind;

/* This is the last word of a GG_KEY_BOX whose value is an upright rectangle, and so fills its box.
 */
#define GG_FILLS_BOX 1u

#define GG_SPHERE_UNITS 0x1p29f /* in the major semi-axis */

/* In a key image these lie along a curve, and `place` has no segment.  Its top bits are the kind.
 */
typedef struct __attribute__((aligned(8))) GgKeyRow
{
	uint32_t at[5];
	uint32_t place;
} GgKeyRow;

/* The header of a key image.  Its rows follow it. */
typedef struct __attribute__((aligned(64))) GgKeyImage
{
	int32_t srid;        /* of all its points and boxes */
	uint32_t kinds;      /* a bit for each that occurs */
	int32_t common_srid; /* only the host reads it; see fused/keys.h */
} GgKeyImage;

/*
 * An image of shapes starts with a word for each row: 0 if the row has no prepared form, and else
 * twice the 64-byte row at which that lies.  It is a GgGeometry, or with this added a GgCellMap.
 */
#define GG_SHAPE_IS_MAP 1u

/*
 * The header of a packed tree, whose blocks follow it.  Lane i of block b bounds block 16b + i of
 * the next level, or on the last level is the box of that entry.  Unused lanes are NaN.
 */
typedef struct __attribute__((aligned(64))) GgPackedTree
{
	int64_t origin; /* a span's ends are taken from this, before they become floats */
	uint32_t count, levels;
	int32_t srid;
	uint32_t kinds;
	uint32_t level_at[GG_TREE_LEVELS + 1]; /* in blocks; the last level is followed by GgKeyRows */
} GgPackedTree;

/* An input is numbered among its side's, after those of the side before.  Formulas follow. */
#define GG_FIRST_FORMULA (GG_SIDES * GG_SIDE_INPUTS)
#define GG_NO_INPUT 255u

typedef enum GgInputKind
{
	GG_INPUT_WIDE,
	GG_INPUT_NARROW,
	GG_INPUT_MAPPED /* the image has codes, and the segment's map a narrow value for each */
} GgInputKind;

/* Where a segment's images are: see join_link().  A link of 0 leads nowhere. */
enum
{
	GG_LINK_KEYS,
	GG_LINK_POINT_TARGETS, /* its shapes, as prepared for the other side's points */
	GG_LINK_SHAPES,        /* and for its other shapes */
	GG_LINK_MASK,          /* a byte for each row, which stands in for the scan filter */
	GG_LINK_INPUTS,
	GG_LINK_MAPS = GG_LINK_INPUTS + GG_SIDE_INPUTS,
	GG_LINKS = GG_LINK_MAPS + GG_SIDE_INPUTS
};

typedef struct GgSegment
{
	uint32_t first, count; /* its rows, numbered through all the segments of its side */
	uint64_t links[GG_LINKS];
} GgSegment;

/* A filter is the number of its first test.  A test leads to one of a lower number, or to one of
 * these. */
#define GG_PASSES 254u
#define GG_FAILS 255u

/* Outcomes of a test. */
#define GG_LESS 1u
#define GG_EQUAL 2u
#define GG_GREATER 4u
#define GG_UNKNOWN 8u /* either value is NULL */

typedef struct GgTest
{
	int64_t literal;     /* where there is no right input */
	uint8_t left, right; /* inputs */
	uint8_t shift;       /* the low bits of both values, which do not count */
	uint8_t accepts;     /* outcomes */
	uint8_t if_true, if_false;
} GgTest;

/*
 * A *fold* takes one input or formula of each pair into its group's *slot*.  Devices have only
 * 32-bit atomics, so there a fold has these words, of which the least comes first.
 */
typedef enum GgFoldKind
{
	GG_FOLD_COUNT,     /* 2: of the pairs, or of those whose input is not NULL */
	GG_FOLD_SUM,       /* 4 */
	GG_FOLD_FLOAT_SUM, /* 8: the exact sum, times 2^128 */
	GG_FOLD_MIN,       /* 1: one more than the place of the row that has it, so not of a formula */
	GG_FOLD_MAX,
	GG_FOLD_SCALES /* 1: a bit for each display scale */
} GgFoldKind;

#define GG_COUNT_WORDS 2u
#define GG_SUM_WORDS 4u
#define GG_FLOAT_SUM_WORDS 8u
#define GG_FLOAT_SUM_SHIFT 128

typedef struct GgFold
{
	uint8_t kind, input, shift, filter;
	uint32_t word; /* its first, in a device's slot */
} GgFold;

/*
 * A pair's slot is the sum of its keys' codes, each times its stride.  NULL has the code 0.  A key
 * with no input has one more than the number of the build row.
 */
typedef struct GgGroupKey
{
	uint64_t stride;
	uint32_t input, unused;
} GgGroupKey;

typedef enum GgJoinTest
{
	GG_TEST_GEOMETRY, /* predicates, or a distance, in the plane */
	GG_TEST_SPHERE,   /* a distance between points */
	GG_TEST_BOXES,    /* an operator of GG_PLANE */
	GG_TEST_SPANS,    /* an operator of GG_INTERVALS */
	GG_TEST_NEAREST
} GgJoinTest;

/* Flags of a join. */
#define GG_JOIN_MARKS(side)                                                                        \
	(1u << (side))              /* that side's rows are marked when they have a match              \
								 */
#define GG_JOIN_ONLY_MARKS 4u   /* and the pairs themselves are not wanted */
#define GG_JOIN_FOLDS 8u        /* a device folds its pairs, and does not list them */
#define GG_JOIN_HAS_ODD 16u     /* some input may have odd values */
#define GG_JOIN_HOST_FILTER 32u /* the pair filter is only part of the join's */
#define GG_JOIN_HOST_TEST 64u   /* no exact test is certain */
#define GG_JOIN_EMPTIES_MEET 128u
#define GG_JOIN_ENCLOSES(side) (256u << (side)) /* a match's box of that side has the other's */

/* All that is the same for every row.  The probe segments follow it, and then the build segments.
 */
typedef struct __attribute__((aligned(64))) GgJoin
{
	uint32_t test, flags;
	uint32_t segment_counts[GG_SIDES];
	uint64_t tree; /* a link */

	/* For an operator, as in its GgOperator.  The side on its left has the keys. */
	uint32_t key_side, relation, operator_flags;
	float widening;

	float distance;     /* negative for none; on the sphere, in degrees of latitude */
	float inner, outer; /* on the sphere: squares of chords, in GG_SPHERE_UNITS */
	float stretch;      /* on the sphere: the most degrees of longitude for one, at the equator */
	uint32_t keep;      /* of the nearest */

	/* The masks of a GgRelateProbe, by the dimensions of the probe's and the build row's shapes. */
	uint64_t passes[GG_AREAS + 1][GG_AREAS + 1], fails[GG_AREAS + 1][GG_AREAS + 1];

	uint32_t scan_filter, pair_filter; /* the first is of probe rows alone */
	uint32_t group_key_count, fold_count, formula_count;

	/* Threads that fold into one slot wait for each other, so a device has copies of the table. */
	uint32_t slot_count, slot_words, copies;

	uint8_t input_kinds[GG_SIDES * GG_SIDE_INPUTS];
	GgGroupKey group_keys[GG_MOST_GROUP_KEYS];
	GgFold folds[GG_MOST_FOLDS];
	GgTest tests[GG_MOST_TESTS];
	GgTerm terms[GG_MOST_TERMS];
	uint8_t formula_starts[GG_MOST_FORMULAS + 1]; /* each one's first term */
} GgJoin;

/*
 * Flags in GgJoinPair.probe.  With the first, only the exact test or the filter has the last word.
 * With either of the last two, the pair has the key's position in place of its row's number, and
 * the tree's entry in place of the build row.
 */
#define GG_FILTER_OPEN 0x10000000u
#define GG_TEST_OPEN 0x20000000u
#define GG_SEARCH_OPEN 0x40000000u /* the probe has yet to meet this entry, and all after it */
#define GG_PAIR_OPEN (GG_FILTER_OPEN | GG_TEST_OPEN | GG_SEARCH_OPEN)

typedef struct __attribute__((aligned(8))) GgJoinPair
{
	uint32_t probe, build; /* places */
} GgJoinPair;

/* On a device a link is an offset into the resident images, or with this added into the request's.
 */
#define GG_LINK_IN_WORK 1u
#define GG_LINK_RESIDENT 2u

/* How a thread reaches a join's memory. */
typedef struct GgJoinView
{
	GG_GLOBAL const GgJoin *join;
	GG_GLOBAL const char *images;
} GgJoinView;

#ifdef GG_ON_DEVICE
#define join_link(type, view, link)                                                                \
	((GG_GLOBAL const type *) ((((link) &GG_LINK_IN_WORK) ? (GG_GLOBAL const char *) (view).join   \
														  : (view).images) +                       \
							   ((link) & ~(uint64_t) 3)))
#else
#define join_link(type, view, link) ((const type *) (uintptr_t) (link))
#endif

GG_INLINE uint32_t
place_row(uint32_t place)
{
	return place & ((1u << GG_ROW_BITS) - 1u);
}

GG_INLINE uint32_t
place_segment(uint32_t place)
{
	return (place & GG_PLACE) >> GG_ROW_BITS;
}

GG_INLINE GG_GLOBAL const GgSegment *
join_segments(GG_GLOBAL const GgJoin *join, uint32_t side)
{
	return (GG_GLOBAL const GgSegment *) (join + 1) + side * join->segment_counts[GG_PROBE_SIDE];
}

/* Returns a row's number among all those of its side. */
GG_INLINE uint32_t
place_number(GG_GLOBAL const GgJoin *join, uint32_t side, uint32_t place)
{
	return join_segments(join, side)[place_segment(place)].first + place_row(place);
}

/* Returns the probe segment that has the key at this position among all. */
GG_INLINE uint32_t
segment_at(GG_GLOBAL const GgJoin *join, uint32_t position)
{
	uint32_t low = 0, high = join->segment_counts[GG_PROBE_SIDE];

	while (high - low > 1)
	{
		uint32_t middle = (low + high) / 2;

		if (join_segments(join, GG_PROBE_SIDE)[middle].first <= position)
			low = middle;
		else
			high = middle;
	}
	return low;
}

/* Reads an input of the row at `place`, which is on that input's side. */
GG_INLINE int64_t
input_at(GgJoinView view, uint32_t input, uint32_t place)
{
	GG_GLOBAL const uint64_t *links =
		join_segments(view.join, input / GG_SIDE_INPUTS)[place_segment(place)].links +
		input % GG_SIDE_INPUTS;
	uint32_t kind = view.join->input_kinds[input];
	int32_t value;

	if (kind == GG_INPUT_WIDE)
		return join_link(int64_t, view, links[GG_LINK_INPUTS])[place_row(place)];
	value = join_link(int32_t, view, links[GG_LINK_INPUTS])[place_row(place)];
	return narrow_widen(
		kind == GG_INPUT_NARROW ? value : join_link(int32_t, view, links[GG_LINK_MAPS])[value]);
}

GG_INLINE uint32_t
pair_place(GgJoinPair pair, uint32_t input)
{
	return (input < GG_SIDE_INPUTS ? pair.probe : pair.build) & GG_PLACE;
}

GG_INLINE int64_t
input_read(GgJoinView view, uint32_t input, GgJoinPair pair)
{
	uint32_t place = pair_place(pair, input);

	return place == GG_NO_ROW ? GG_NULL : input_at(view, input, place);
}

/* The stack is in registers, which a device cannot index. */
GG_INLINE int64_t
formula_run(GgJoinView view, uint32_t formula, GgJoinPair pair)
{
	GG_GLOBAL const uint8_t *starts = view.join->formula_starts + formula;
	int64_t top = 0, second = 0, third = 0, fourth = 0;

	for (uint32_t i = starts[0]; i < starts[1]; i++)
	{
		GgTerm term = view.join->terms[i];

		if (term.operation == GG_PUSH)
		{
			fourth = third;
			third = second;
			second = top;
			top = term.input == GG_NO_INPUT ? term.literal : input_read(view, term.input, pair);
			continue;
		}
		top = term_apply(term, second, top);
		second = third;
		third = fourth;
	}
	return top;
}

/* Returns what a fold takes of a pair, whatever its filter says. */
GG_INLINE int64_t
fold_read(GgJoinView view, GgFold fold, GgJoinPair pair)
{
	return fold.input == GG_NO_INPUT        ? 0
		   : fold.input >= GG_FIRST_FORMULA ? formula_run(view, fold.input - GG_FIRST_FORMULA, pair)
											: input_read(view, fold.input, pair);
}

/* Runs a filter.  It is doubtful if a test on its way meets an odd value. */
GG_INLINE GgVerdict
filter_run(GgJoinView view, uint32_t next, GgJoinPair pair)
{
	while (next < GG_PASSES)
	{
		GG_GLOBAL const GgTest *test = &view.join->tests[next];
		int64_t left = input_read(view, test->left, pair);
		int64_t right =
			test->right == GG_NO_INPUT ? test->literal : input_read(view, test->right, pair);
		uint32_t outcome = GG_UNKNOWN;

		if ((left == GG_ODD) | (right == GG_ODD))
			return GG_DOUBTFUL;
		if ((left != GG_NULL) & (right != GG_NULL))
		{
			left >>= test->shift;
			right >>= test->shift;
			outcome = 1u << ((left >= right) + (left > right));
		}
		next = (outcome & test->accepts) ? test->if_true : test->if_false;
	}
	return next == GG_PASSES ? GG_CERTAIN : GG_MISS;
}

/* A segment whose scan filter could be doubtful has a mask. */
GG_INLINE bool
probe_is_scanned(GgJoinView view, uint32_t place)
{
	uint64_t mask =
		join_segments(view.join, GG_PROBE_SIDE)[place_segment(place)].links[GG_LINK_MASK];
	GgJoinPair pair = {place, GG_NO_ROW};

	if (mask != 0)
		return join_link(uint8_t, view, mask)[place_row(place)] != 0;
	return filter_run(view, view.join->scan_filter, pair) == GG_CERTAIN;
}

/* Would a fold meet an odd value in the pair? */
GG_INLINE bool
pair_is_odd(GgJoinView view, GgJoinPair pair)
{
	for (uint32_t i = 0; i < view.join->fold_count; i++)
	{
		GgFold fold = view.join->folds[i];
		GgVerdict verdict = filter_run(view, fold.filter, pair);

		if (verdict == GG_DOUBTFUL ||
			(verdict == GG_CERTAIN && fold_read(view, fold, pair) == GG_ODD))
			return true;
	}
	return false;
}

GG_INLINE uint64_t
pair_slot(GgJoinView view, GgJoinPair pair)
{
	uint64_t slot = 0;

	for (uint32_t i = 0; i < view.join->group_key_count; i++)
	{
		GgGroupKey key = view.join->group_keys[i];
		int64_t code = key.input != GG_NO_INPUT ? input_read(view, key.input, pair)
					   : pair.build != GG_NO_ROW
						   ? place_number(view.join, GG_BUILD_SIDE, pair.build) + 1
						   : 0;

		slot += code == GG_NULL ? 0 : (uint64_t) code * key.stride;
	}
	return slot;
}

#endif
