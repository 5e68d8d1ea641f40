/* A scan's conditions and distance in the engine's terms: its query, and its probes. */
#ifndef GG_TERMS_H
#define GG_TERMS_H

#include "access/skey.h"

#include "opclass/opclass.h"

#define NO_PART (-1)
#define MESH_PART ((int) GG_MOST_PARTS)

/* A condition, or the distance. */
typedef struct ScanTerm
{
	const Column *column;
	const GgOperator *op; /* NULL if it is not known */
	int part;             /* that the engine tests it in; in the plane, 0 for the window */
	FmgrInfo support, decompress;
} ScanTerm;

typedef struct Terms
{
	const Layout *layout;
	int condition_count;
	ScanTerm *all;         /* the conditions, followed by the distance */
	ScanKey keys;          /* likewise */
	const ScanTerm *order; /* or NULL */

	GgQuery query;   /* for all matches; see terms_query() */
	bool all_tested; /* by the engine */
	bool recheck;    /* of a hit that it is certain of */
	bool has_memos;
	bool orders_special_keys; /* NULL and NaN keys may match, and a dive would leave them out */
} Terms;

/* Takes `layout`, `condition_count`, `keys`, `order`, and each term's `op`.  In the plane, only a
 * `windowed` first condition is tested. */
extern void terms_prepare(Terms *terms, Relation index, bool windowed);
extern GgQuery terms_query(const Terms *terms, uint32 keep);

/* The boxes that one probe takes. */
extern Size terms_probe_boxes(const Terms *terms);

/* A probe is begun, and then given the shape of each known term's operand. */
extern void probe_begin(const Terms *terms, GgBox *probe);
extern void wide_probe_add(const Terms *terms, const ScanTerm *term, const GgShape *shape,
						   GgBox *probe);

static inline void
probe_add(const Terms *terms, const ScanTerm *term, const GgShape *shape, GgBox *probe)
{
	if (terms->layout->plane == NULL)
		wide_probe_add(terms, term, shape, probe);
	else if (term == terms->order || term->part != NO_PART)
		probe[term != terms->order && terms->order != NULL] = shape->box;
}

#endif
