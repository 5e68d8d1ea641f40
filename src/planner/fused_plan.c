/* Turns the path of a join node into its plan. */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/lsyscache.h"

#include "fused/groups.h"
#include "opclass/predicates.h"
#include "planner/fused.h"

/* Rows that are wider are returned from the heap, and not from images. */
#define MOST_IMAGED_OUTPUT_BYTES 96

/* From PostgreSQL 16 on, Vars of one column differ by the outer joins that may make them NULL. */
int
column_find(List *columns, const Var *column)
{
	ListCell *cell;

	foreach(cell, columns)
	{
		const Var *own = lfirst(cell);

		if (IsA(own, Var) && own->varno == column->varno && own->varattno == column->varattno)
			return foreach_current_index(cell) + 1;
	}
	return 0;
}

Expr *
column_expression(const FusedOffer *offer, const Var *column)
{
	const SidePlan *build = &offer->sides[GG_BUILD_SIDE];

	return column->varno == (int) build->relation->relid && column->varattno > 0 &&
				   column->varattno <= list_length(build->outputs)
			   ? list_nth(build->outputs, column->varattno - 1)
			   : NULL;
}

Node *
computed_inline(Node *node, void *offer)
{
	Expr *expression =
		node != NULL && IsA(node, Var) ? column_expression(offer, (Var *) node) : NULL;

	return expression != NULL ? (Node *) copyObject(expression)
							  : expression_tree_mutator(node, computed_inline, offer);
}

typedef struct Mapping
{
	const JoinCondition *condition;
	List *columns;
	bool to_scan_tuple; /* as the executor gets them; else as the Vars of the list itself */
} Mapping;

static Node *columns_map(Node *node, void *context);

/*
 * Returns a column's entry in the scan tuple.  PostgreSQL has whatever equals such an entry read
 * it, but a computed key is not there in a group or beside a missing row.  So it gets a label that
 * changes nothing, which no expression of the query has.
 */
static Node *
column_entry(const Mapping *mapping, const Var *column)
{
	Node *key = (Node *) key_expression(mapping->condition, column);

	return key == NULL ? (Node *) copyObject(column)
					   : (Node *) makeRelabelType((Expr *) columns_map(key, (void *) mapping),
												  column->vartype, column->vartypmod,
												  column->varcollid, COERCE_IMPLICIT_CAST);
}

static Node *
columns_map(Node *node, void *context)
{
	const Mapping *mapping = context;
	const Var *column = (Var *) node;
	int place;

	if (node == NULL || !IsA(node, Var))
		return expression_tree_mutator(node, columns_map, context);
	place = column_find(mapping->columns, column);
	if (!mapping->to_scan_tuple)
		return column_entry(mapping, list_nth(mapping->columns, place - 1));
	return (Node *) makeVar(INDEX_VAR, (AttrNumber) place, column->vartype, column->vartypmod,
							column->varcollid, 0);
}

static int
predicates_turn(int predicates)
{
	int turned = 0;

	for (Predicate predicate = 0; predicate < PREDICATES; predicate++)
		turned |= (predicates & PREDICATE_BIT(predicate))
					  ? PREDICATE_BIT(predicate_converse(predicate))
					  : 0;
	return turned;
}

/* Of two sides whose indexes would do, PostgreSQL usually searches the larger, which probes. */
static int
searched_side(const FusedOffer *offer)
{
	for (int side = GG_PROBE_SIDE; side <= (int) GG_BUILD_SIDE; side++)
		if (offer->condition.test == GG_TEST_GEOMETRY && !offer->condition.is_wide &&
			offer->condition.indexes[offer->sides[side].argument].index != NULL &&
			offer->sides[side].lookup >= LOOKUP_SEARCH)
			return side;
	return NO_SIDE;
}

static List *
index_conditions(const FusedOffer *offer)
{
	const JoinCondition *condition = &offer->condition;
	int side = searched_side(offer), argument;
	const OpExpr *test;

	if (side == NO_SIDE)
		return NIL;
	argument = offer->sides[side].argument;
	test = function_index_condition(
		offer->root, (FuncExpr *) linitial_node(RestrictInfo, condition->clauses)->clause, argument,
		condition->indexes[argument]);
	return test != NULL ? list_make1(keys_substitute(condition, (Node *) test)) : NIL;
}

static void
condition_describe(FusedSpec *spec, const FusedOffer *offer)
{
	const JoinCondition *condition = &offer->condition;
	ColumnIndex index = condition->indexes[condition->indexes[0].index == NULL];
	bool is_turned = offer->sides[GG_PROBE_SIDE].argument == 1;
	ListCell *cell;

	spec->test = condition->test;
	spec->function = condition->function;
	spec->operator= condition->operator;
	spec->first_side = is_turned;
	spec->required = is_turned ? predicates_turn(condition->required) : condition->required;
	spec->forbidden = is_turned ? predicates_turn(condition->forbidden) : condition->forbidden;
	spec->calls = condition->calls;
	foreach(cell, condition->call_firsts)
		spec->call_sides = lappend_int(spec->call_sides, lfirst_int(cell) != is_turned);
	spec->is_wide = condition->is_wide;
	spec->is_lossy = condition->is_lossy;
	spec->keep = condition->keep;
	spec->sorts_ends = condition->sorts_ends;
	spec->index = index.index != NULL ? index.index->indexoid : InvalidOid;
	spec->index_column = index.index != NULL ? index.column : 0;
	spec->opclass = condition->opclass;
	spec->collation = condition->collation;
	spec->is_unindexed = offer->is_unindexed;
	spec->searched_side = searched_side(offer);
	spec->alias = offer->alias;
}

static FusedSpec *
spec_make(const FusedOffer *offer, const FusedGroups *groups)
{
	FusedSpec *spec = fused_spec_make();
	ListCell *cell;

	spec->type = offer->type;
	spec->kept_side = offer->kept_side;
	for (uint32 side = 0; side < GG_SIDES; side++)
	{
		const JoinCondition *condition = &offer->condition;
		int argument = offer->sides[side].argument;
		SideSpec *own = &spec->sides[side];

		*own = offer->sides[side].spec;
		own->key = column_find(offer->columns, condition->arguments[argument]);
		own->high = condition->highs[argument] != NULL
						? column_find(offer->columns, condition->highs[argument])
						: 0;
		own->is_strict = condition->is_strict[argument];
		own->is_cast = condition->is_cast[argument];
	}
	foreach(cell, offer->columns)
		spec->column_sides = lappend_int(
			spec->column_sides, bms_is_member(((Var *) lfirst(cell))->varno,
											  offer->sides[GG_BUILD_SIDE].relation->relids));
	condition_describe(spec, offer);
	foreach(cell, offer->computed)
		if (is_distance_to_shape(offer, column_expression(offer, lfirst(cell))))
			spec->distance_columns =
				lappend_int(spec->distance_columns,
							list_length(offer->columns) + foreach_current_index(cell) + 1);
	spec->aggregates = groups != NULL;
	foreach(cell, groups != NULL ? groups->columns : NIL)
		spec->group_columns =
			lappend_int(spec->group_columns, column_find(offer->columns, lfirst(cell)));
	return spec;
}

static List *
scan_columns(const FusedOffer *offer, const FusedGroups *groups)
{
	Node *own = columns_map((Node *) offer->columns, &(Mapping){&offer->condition, offer->columns});
	List *columns = NIL;
	ListCell *cell;

	foreach(cell,
			list_concat_copy((List *) own, groups != NULL ? groups->aggregates : offer->computed))
		columns =
			lappend(columns, makeTargetEntry(copyObject(lfirst(cell)),
											 (AttrNumber) (list_length(columns) + 1), NULL, false));
	return columns;
}

/* Returns the list of FusedExpressions. */
static List *
expressions_make(const FusedOffer *offer, const FusedGroups *groups, bool to_scan_tuple)
{
	List *arguments = NIL, *filters = NIL, *keys = NIL;
	ListCell *cell;

	foreach(cell, offer->columns)
		keys = lappend(keys, key_expression(&offer->condition, lfirst(cell)));
	foreach(cell, groups != NULL ? groups->aggregates : NIL)
	{
		const Aggref *call = lfirst(cell);

		arguments = lappend(
			arguments, call->args != NIL ? linitial_node(TargetEntry, call->args)->expr : NULL);
		filters = lappend(filters, call->aggfilter);
	}
	return (List *) columns_map(
		(Node *) list_concat(list_make5(offer->conditions, offer->filter, offer->condition.distance,
										offer->condition.on_spheroid, arguments),
							 list_make5(filters, offer->condition.operand,
										computed_inline((Node *) offer->computed, (void *) offer),
										keys, to_scan_tuple ? NIL : index_conditions(offer))),
		&(Mapping){&offer->condition, offer->columns, to_scan_tuple});
}

bool
fused_filter_compiles(const FusedOffer *offer)
{
	return offer->filter == NIL ||
		   program_add_pair_filter(program_create(spec_make(offer, NULL)),
								   list_nth(expressions_make(offer, NULL, true), FUSED_FILTER));
}

bool
fused_groups_compile(const FusedOffer *offer, const FusedGroups *groups)
{
	List *expressions;

	if (offer->computed != NIL)
		return false;
	expressions = expressions_make(offer, groups, true);
	return groups_compile(program_create(spec_make(offer, groups)), scan_columns(offer, groups),
						  list_nth(expressions, FUSED_ARGUMENTS),
						  list_nth(expressions, FUSED_AGGREGATE_FILTERS)) != NULL;
}

static List *
plan_columns(const Plan *plan)
{
	List *columns = NIL;
	ListCell *cell;

	foreach(cell, plan->targetlist)
		columns = lappend(columns, lfirst_node(TargetEntry, cell)->expr);
	return columns;
}

bool
has_narrow_output(const FusedOffer *offer, const SidePlan *side)
{
	List *read =
		pull_var_clause(computed_inline((Node *) list_make2(offer->filter, offer->other_conditions),
										(void *) offer),
						0);
	int key = column_find(offer->columns, offer->condition.arguments[side->argument]);
	bool returns_key = key <= offer->output_count ||
					   column_find(read, offer->condition.arguments[side->argument]) != 0;

	return side->relation->reltarget->width - (returns_key ? 0 : side->key_bytes) <=
			   MOST_IMAGED_OUTPUT_BYTES &&
		   (!returns_key || side->key_bytes <= MOST_IMAGED_OUTPUT_BYTES);
}

/* Makes the scan of a sub-select return just what its plan does, so that it is left out. */
static void
subquery_scan_trim(SubqueryScan *scan)
{
	ListCell *cell;

	scan->scan.plan.targetlist = NIL;
	foreach(cell, scan->subplan->targetlist)
	{
		TargetEntry *entry = lfirst(cell);

		scan->scan.plan.targetlist = lappend(
			scan->scan.plan.targetlist,
			makeTargetEntry((Expr *) makeVarFromTargetEntry((int) scan->scan.scanrelid, entry),
							entry->resno, entry->resname, entry->resjunk));
	}
}

static Plan *
fused_plan_make(PlannerInfo *root, RelOptInfo *relation, CustomPath *path, List *target,
				List *clauses, List *children)
{
	const FusedPath *fused = (FusedPath *) path;
	const FusedOffer *offer = fused->offer;
	FusedSpec *spec = spec_make(offer, fused->groups);
	CustomScan *node = makeNode(CustomScan);
	int key_counts[GG_SIDES] = {0};
	ListCell *cell;

	if (offer->condition.test == GG_TEST_NEAREST)
		subquery_scan_trim(lsecond_node(SubqueryScan, children));
	foreach(cell, offer->columns)
	{
		uint32 side = column_side(spec, foreach_current_index(cell) + 1);
		List *own = plan_columns(list_nth(children, (int) side));

		spec->column_places =
			lappend_int(spec->column_places, key_is_computed(lfirst(cell))
												 ? list_length(own) + ++key_counts[side]
												 : column_find(own, lfirst(cell)));
		if (llast_int(spec->column_places) == 0)
			elog(ERROR, "a column of a gpugist join is not in its child's target list");
	}
	for (uint32 side = 0; side < GG_SIDES; side++)
		spec->sides[side].images_output = has_narrow_output(offer, &offer->sides[side]);
	spec->stripes = fused->stripes;
	node->scan.plan.targetlist = target;
	node->scan.plan.qual = (List *) columns_map(
		(Node *) offer->other_conditions,
		&(Mapping){&offer->condition, list_concat_copy(offer->columns, offer->computed)});
	node->flags = path->flags;
	node->custom_plans = children;
	node->custom_exprs = expressions_make(offer, fused->groups, false);
	node->custom_private = list_make1(spec);
	node->custom_scan_tlist = scan_columns(offer, fused->groups);
	node->methods = &fused_join_methods;
	return &node->scan.plan;
}

const CustomPathMethods fused_path_methods = {"GpuGistJoin", fused_plan_make};
