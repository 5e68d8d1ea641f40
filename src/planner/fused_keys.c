/*
 * A join's *computed keys*: expressions of one side's columns, which the node evaluates once for
 * each row.  While the join is planned, each goes by a Var with a number that no column has.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"

#include "fused/program.h"
#include "planner/fused.h"

#define FIRST_COMPUTED_KEY (MaxTupleAttributeNumber + 1)

bool
key_is_computed(const Var *key)
{
	return key != NULL && key->varattno >= FIRST_COMPUTED_KEY;
}

Expr *
key_expression(const JoinCondition *condition, const Var *key)
{
	return key_is_computed(key)
			   ? list_nth(condition->computed_keys, key->varattno - FIRST_COMPUTED_KEY)
			   : NULL;
}

static bool
reads_one_side(const KeyFinder *finder, List *columns)
{
	int count = 0;
	ListCell *cell;

	foreach(cell, columns)
	{
		if (plain_column(lfirst(cell)) == NULL)
			return false;
		count += key_is_on(finder, lfirst(cell));
	}
	return columns != NIL && (count == 0 || count == list_length(columns));
}

Var *
key_find(KeyFinder *finder, Expr *argument)
{
	Node *node = (Node *) argument;
	List *columns;
	int number = 0;

	if (plain_column(argument) != NULL)
		return plain_column(argument);
	columns = pull_var_clause(node, PVC_INCLUDE_PLACEHOLDERS);
	if (!reads_one_side(finder, columns) || contain_volatile_functions(node) ||
		contain_subplans(node))
		return NULL;
	finder->computed = list_append_unique(finder->computed, argument);
	while (!equal(list_nth(finder->computed, number), argument))
		number++;
	return makeVar(linitial_node(Var, columns)->varno, (AttrNumber) (FIRST_COMPUTED_KEY + number),
				   exprType(node), exprTypmod(node), exprCollation(node), 0);
}

bool
keys_find(KeyFinder *finder, List *arguments, Var **keys)
{
	return list_length(arguments) >= 2 &&
		   (keys[0] = key_find(finder, linitial(arguments))) != NULL &&
		   (keys[1] = key_find(finder, lsecond(arguments))) != NULL &&
		   key_is_on(finder, keys[0]) != key_is_on(finder, keys[1]);
}

List *
condition_keys(const JoinCondition *condition)
{
	List *keys = list_make2(condition->arguments[0], condition->arguments[1]);

	return condition->highs[0] != NULL
			   ? list_concat(keys, list_make2(condition->highs[0], condition->highs[1]))
			   : keys;
}

static Node *
keys_mutate(Node *node, void *condition)
{
	ListCell *cell;

	foreach(cell, node != NULL ? condition_keys(condition) : NIL)
		if (equal(node, key_expression(condition, lfirst(cell))))
			return copyObject(lfirst(cell));
	return expression_tree_mutator(node, keys_mutate, condition);
}

Node *
keys_substitute(const JoinCondition *condition, Node *expression)
{
	return condition->computed_keys != NIL ? keys_mutate(expression, (void *) condition)
										   : expression;
}
