/* A scan's conditions and distance in the engine's clauses: its query, and its probes. */
#ifndef GG_CLAUSES_H
#define GG_CLAUSES_H

#include "access/skey.h"

#include "opclass/families.h"
#include "opclass/opclass.h"

/* A condition, or the distance. */
typedef struct Clause
{
	const Column *column;
	const GgOperator *op; /* NULL if it is not known */
	int part;             /* that the engine tests it in; in the plane, 0 for the window */
	FmgrInfo support, decompress;
} Clause;

typedef struct Clauses
{
	const Layout *layout;
	int condition_count;
	Clause *all;         /* the conditions, followed by the distance */
	ScanKey keys;        /* likewise */
	const Clause *order; /* or NULL */

	GgQuery query;   /* for all matches; see clauses_query() */
	bool all_tested; /* by the engine */
	bool recheck;    /* of a hit that it is certain of */
	bool has_memos;
	bool orders_special_keys; /* NULL and NaN keys may match, and a dive would leave them out */
} Clauses;

/* Takes `layout`, `condition_count`, `keys`, `order`, and each clause's `op`.  In the plane, only a
 * `windowed` first condition is tested. */
extern void clauses_prepare(Clauses *clauses, Relation index, bool windowed);
extern GgQuery clauses_query(const Clauses *clauses, uint32 keep);

/* The boxes that one probe takes. */
extern Size clauses_probe_boxes(const Clauses *clauses);

/* A probe is begun, and then given the shape of each known clause's operand. */
extern void probe_begin(const Clauses *clauses, GgBox *probe);
extern void wide_probe_add(const Clauses *clauses, const Clause *clause, const GgShape *shape,
						   GgBox *probe);

static inline void
probe_add(const Clauses *clauses, const Clause *clause, const GgShape *shape, GgBox *probe)
{
	if (clauses->layout->plane == NULL)
		wide_probe_add(clauses, clause, shape, probe);
	else if (clause == clauses->order || clause->part != NO_PART)
		probe[clause != clauses->order && clauses->order != NULL] = shape->box;
}

#endif
