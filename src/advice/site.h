/* A node of a finished plan, with the way up from it; and its expressions in the query's own terms.
 */
#ifndef GG_SITE_H
#define GG_SITE_H

#include "nodes/plannodes.h"

typedef struct Site
{
	PlannedStmt *statement;
	Plan *plan;
	const struct Site *parent; /* NULL at the top */
	const SubPlan *subplan;    /* the parent's sub-select that this node is the top of; or NULL */
} Site;

/* Returns the site of a node's child, or of the top of its sub-select if `subplan` is given. */
extern Site *site_below(const Site *site, Plan *child, const SubPlan *subplan);

/* Returns the replay node that stands for a scan, or NULL. */
extern const Site *site_replay(const Site *scan);

/* Returns the place in the range table of the table that a node scans, or 0. */
extern int scanned_table(const Plan *plan);

/* Is it one of PostgreSQL's own joins? */
extern bool plan_is_join(const Plan *plan);

/* Returns the conditions and the order by which a node searches an index. */
extern List *index_clauses(const Plan *plan);

/* Returns all the expressions that a node evaluates, as far as they matter to advice. */
extern List *plan_expressions(const Plan *plan);

/* Returns the Aggrefs among those. */
extern List *plan_aggregates(const Plan *plan);

/* Returns a node's name, as EXPLAIN has it. */
extern const char *plan_name(const Plan *plan);

/*
 * Returns a copy of a node's expression, in which its children's columns and the parameters of its
 * loops are replaced by what they stand for.  Such an expression is *resolved*.
 */
extern Node *site_resolve(const Site *site, Node *expression);

/* Returns the places in the range table that a resolved expression reads. */
extern Bitmapset *tables_read(Node *resolved);

/* Returns the entry at a place in the range table. */
extern RangeTblEntry *site_table(const Site *site, int place);

/* Returns a short form of a resolved expression, with its functions and columns, for a message. */
extern char *site_describe(const Site *site, const Node *resolved);

#endif
