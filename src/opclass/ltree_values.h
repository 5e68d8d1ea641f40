/* Reads ltree's values: paths, and the patterns and Boolean queries that are matched with them. */
#ifndef GG_LTREE_VALUES_H
#define GG_LTREE_VALUES_H

#include "opclass/shapes.h"

/* The strategies that have the key on their left, beside the five of a B-tree. */
enum
{
	LTREE_ANCESTOR = 10,
	LTREE_DESCENDANT,
	LTREE_PATTERN,
	LTREE_QUERY = 14,
	LTREE_ANY_PATTERN = 16
};

/* The flags with which an index key starts. */
#define LTREE_KEY_ONE_PATH 1u
#define LTREE_KEY_ALL_ONES 2u
#define LTREE_KEY_EQUAL_ENDS 4u

/* The labels of a path that are yet to be read. */
typedef struct LabelReader
{
	GgKey rest;
	int count;
} LabelReader;

/*
 * path_open() takes a path's bytes without its header.  path_take() takes one that has its 4-byte
 * header from the front of a key, and advances past it.  All three return false if it is malformed.
 */
extern bool path_open(GgKey path, LabelReader *labels);
extern bool path_take(GgKey *key, LabelReader *labels);

static inline bool
label_take(LabelReader *labels, GgKey *label)
{
	uint16 length;

	if (!key_take(&labels->rest, &length, sizeof(length)) || length == 0)
		return false;
	*label = (GgKey){labels->rest.data, length};
	labels->count--;
	return key_skip(&labels->rest, MAXALIGN(sizeof(length) + length) - sizeof(length));
}

/* A whole label that a pattern or query asks for, with the checksum that ltree gave it. */
typedef struct Term
{
	GgKey label;
	uint32 checksum;
} Term;

/* What every path that a pattern or query matches must have. */
typedef struct Needs
{
	Term *terms;
	int count;
	int least; /* of the terms, if they all differ */

	/* The rest are for a pattern. */
	int prefix; /* the first so many terms are the path's first labels */
	int last;   /* it has one of the terms from here on */
	int depth;  /* its number of labels, or -1 */

	/*
	 * ltree's signatures may reject a path that matches, so that the inner pages decide whether its
	 * own scan finds it.
	 */
	bool depends_on_tree;
} Needs;

/*
 * These read an lquery and an ltxtquery, which may be toasted, in the current memory context.  They
 * return false for one that is too long.
 */
extern bool pattern_read(Datum pattern, Needs *needs);
extern bool query_read(Datum query, Needs *needs);

/*
 * Reads each pattern of an array, and returns their number.  Returns 0 if one is too long, or ltree
 * would raise an error for the array.
 */
extern int patterns_read(Datum array, Needs **needs);

/* Adds elements to a probe, of which a key needs `least` if they all differ. */
static inline void
set_need(const GgColumn *column, GgShape *probe, uint32 *elements, int count, int least)
{
	int distinct = set_add_all(column, probe, elements, count);

	probe->least = (float) (least > 0 ? Max(least - (count - distinct), 1) : 0);
}

#endif
