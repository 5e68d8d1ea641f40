/* Reads a comparison of a distance as the test that it implies. */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "opclass/predicates.h"
#include "planner/fused.h"

/* Returns the call if it is of a distance whose test is known, with that test's OID in *test. */
static const FuncExpr *
measure_read(Node *node, Oid *test)
{
	const FuncExpr *call = (FuncExpr *) node;

	if (IsA(node, OpExpr))
		call = makeFuncExpr(get_opcode(((OpExpr *) node)->opno), FLOAT8OID, ((OpExpr *) node)->args,
							InvalidOid, InvalidOid, COERCE_EXPLICIT_CALL);
	*test = IsA(call, FuncExpr) && list_length(call->args) >= 2
				? distance_test_for(call->funcid, exprType(linitial(call->args)))
				: InvalidOid;
	return OidIsValid(*test) ? call : NULL;
}

Expr *
clause_as_search(Expr *clause)
{
	const OpExpr *comparison = (OpExpr *) clause;
	Oid function = IsA(clause, OpExpr) ? get_opcode(comparison->opno) : InvalidOid, test;
	bool is_turned = function == F_FLOAT8GT || function == F_FLOAT8GE;
	const FuncExpr *measure = is_turned || function == F_FLOAT8LT || function == F_FLOAT8LE
								  ? measure_read(list_nth(comparison->args, is_turned), &test)
								  : NULL;

	return measure == NULL
			   ? clause
			   : (Expr *) makeFuncExpr(test, BOOLOID,
									   list_insert_nth(list_copy(measure->args), 2,
													   list_nth(comparison->args, !is_turned)),
									   InvalidOid, InvalidOid, COERCE_EXPLICIT_CALL);
}
