/*
 * Translates a scan's clauses, which are its index conditions and its ORDER BY distance, for the
 * engine.  The GgQuery says which tests are made, and is the same for the whole scan.  A probe
 * holds the operands of those tests for one outer row.
 */
#ifndef GG_CLAUSES_H
#define GG_CLAUSES_H

#include "access/skey.h"

#include "opclass/families.h"
#include "opclass/opclass.h"

/* A clause is one index condition, or the distance. */
typedef struct Clause
{
	const Column *column;
	const GgOperator *op; /* NULL if the adapter does not know the operator */
	int part;             /* see NO_PART; in the plane, 0 for the one condition tested */
	int signature_part;   /* a second one, for a column of strings; or NO_PART */
	FmgrInfo support;     /* the consistent or distance function */
	FmgrInfo decompress;  /* set only for a wide index that has one */
} Clause;

typedef struct Clauses
{
	const Layout *layout;
	int condition_count;
	Clause *all;         /* the conditions, followed by the distance */
	ScanKey keys;        /* one for each of `all` */
	const Clause *order; /* the distance, or NULL */

	GgQuery query;            /* the query for all matches; see clauses_query() */
	bool all_tested;          /* the engine tests every condition */
	bool recheck;             /* even a certain hit needs a recheck on its heap row */
	bool has_memos;           /* some operator uses GgShape.memo */
	bool orders_special_keys; /* NULL and NaN keys may match; depth-first traversal skips them */
} Clauses;

/*
 * Builds the query, and fills in the rest of `clauses`.  The caller must have set `layout` (already
 * opened), `condition_count`, `all`, `keys`, `order` and each clause's `op`.  Support functions are
 * looked up in the current memory context, which must last as long as the scan.
 *
 * For an index in the plane, the engine tests only the first condition, and only if `windowed`.
 */
extern void clauses_prepare(Clauses *clauses, Relation index, bool windowed);

/*
 * Returns the query that keeps at most `keep` entries for each probe, or all matches if that is 0.
 */
extern GgQuery clauses_query(const Clauses *clauses, uint32 keep);

/* Returns the size of one probe, in GgBoxes. */
extern Size clauses_probe_boxes(const Clauses *clauses);

/* Initializes a probe of clauses_probe_boxes() boxes, ready for probe_add(). */
extern void probe_begin(const Clauses *clauses, GgBox *probe);

/* This is probe_add() for a wide index. */
extern void wide_probe_add(const Clauses *clauses, const Clause *clause, const GgShape *shape,
						   GgBox *probe);

/*
 * Writes the shape of one clause's operand into a probe.  Call it for each clause that has an `op`,
 * in the order of `all`.
 */
static inline void
probe_add(const Clauses *clauses, const Clause *clause, const GgShape *shape, GgBox *probe)
{
	if (clauses->layout->plane == NULL)
		wide_probe_add(clauses, clause, shape, probe);
	else if (clause == clauses->order || clause->part != NO_PART)
		probe[clause != clauses->order && clauses->order != NULL] = shape->box;
}

#endif
