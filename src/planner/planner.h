/* What the planner's files share. */
#ifndef GG_PLANNER_H
#define GG_PLANNER_H

#include "nodes/pathnodes.h"
#include "nodes/plannodes.h"

#include "executor/nodes.h"
#include "opclass/opclass.h"

/* hooks.c */
extern void planner_install(void);

/* cost.c: lowers the costs of the paths that can be batched.  Returns false if none can be. */
extern bool paths_recost(PlannerInfo *root, RelOptInfo *relation);

/* conditions.c */

/*
 * The place, among conditions `key op operand`, of the one that probes are made from; or -1 if they
 * cannot be batched.
 */
extern int conditions_choose(const GgOpclass *opclass, Oid family, List *conditions,
							 const GgOperator **op);

/* effects.c: what running something early could show. */
typedef enum Effects
{
	EFFECTS_NONE,
	EFFECTS_ERRORS, /* harmless where every row is wanted */
	EFFECTS_ANY
} Effects;

extern Effects expression_effects(PlannedStmt *statement, Node *expression);

/* Of taking rows from a plan, after its first. */
extern Effects plan_effects(PlannedStmt *statement, Plan *plan);

/* children.c */

extern List *plan_children(Plan *plan);
extern Demand child_demand(const Plan *plan, const Plan *child, Demand demand);

/* Does it read all of its input before it returns a row? */
extern bool plan_blocks(const Plan *plan);

/* Does it go on after an outer row's first match? */
extern bool join_reads_all(const Join *join);

/* columns.c */

#define COLUMN_MEMBER(attribute) ((attribute) -FirstLowInvalidHeapAttributeNumber)

extern Bitmapset *columns_read(Node *expression, int varno);
extern Bitmapset *join_columns_read(NestLoop *join, int side);

/* The ordinary columns among them, rising; a whole-row reference stands for all. */
extern List *columns_list(const Bitmapset *columns, int column_count);

/* scan.c: a replay node for the inner side of `join`, or NULL.  Raises *effects to its own. */
extern CustomScan *replay_plan(PlannedStmt *statement, NestLoop *join, int link, Effects *effects);

/* rewrite.c */

extern CustomScan *custom_scan_over(Plan *child, const CustomScanMethods *methods);
extern void plan_rewrite(PlannedStmt *statement);

#endif
