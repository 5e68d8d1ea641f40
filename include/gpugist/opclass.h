/* What gpugist must know of a GiST operator class.  Include postgres.h first. */
#ifndef GPUGIST_OPCLASS_H
#define GPUGIST_OPCLASS_H

#include "access/stratnum.h"

#include "gpugist/box.h"

/* The largest key that a class may have, in bytes. */
#define GG_MOST_KEY_BYTES 32

/* One of the class's operators, with the key on its left. */
typedef struct GgOperator
{
	StrategyNumber strategy;
	GgQuery query;
	bool recheck; /* the support function asks for a recheck of every hit */

	/*
	 * Widens the operand, which may be toasted, and rounds it outward.  Returns false to leave it
	 * to PostgreSQL's own scan.  Raises no error.
	 */
	bool (*probe)(Datum operand, GgBox *probe);

	/*
	 * If given: might consistent raise an error for this key, even with a probe that `probe`
	 * accepts? A probe that meets such a key is left to PostgreSQL's own scan.
	 */
	bool (*may_fail)(const void *key);
} GgOperator;

typedef struct GgOpclass
{
	const char *name;

	/* How it is recognised: the C symbol of its consistent function, and who owns that. */
	const char *consistent_symbol;
	const char *extension; /* NULL if it is built in */
	const char *version_prefix;

	/* Keys have this fixed size at every level, and need no decompressing. */
	int16 key_size;
	/* Rounds outward.  NaN stays NaN. */
	GgBox (*key_box)(const void *key);
	/* Given only where key_box() loses nothing; images then keep no exact keys. */
	void (*key_restore)(GgBox box, void *key);

	/* Both end with strategy 0.  No distance may be less than the gap between the two boxes. */
	const GgOperator *operators, *distances;

	/* One key that is not finite can upset the order of others, or raise an error. */
	bool distances_need_finite_keys;
} GgOpclass;

#endif
