#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_am.h"
#include "catalog/pg_amop.h"
#include "catalog/pg_type.h"
#include "commands/defrem.h"
#include "nodes/nodeFuncs.h"
#include "parser/parse_coerce.h"
#include "utils/catcache.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "advice/site.h"
#include "advice/spatial.h"
#include "compat.h"

/* btree_gist has classes for built-in types such as uuid, which nobody calls spatial. */
bool
type_is_spatial(Oid type)
{
	TYPCATEGORY category = TypeCategory(type = getBaseType(type));

	return category == TYPCATEGORY_GEOMETRIC || category == TYPCATEGORY_RANGE ||
		   (category == TYPCATEGORY_USER && type >= FirstNormalObjectId &&
			OidIsValid(GetDefaultOpClass(type, GIST_AM_OID)));
}

/* Is the operator in a family of this index method, at a strategy other than `except`? */
static bool
method_has_operator(Oid method, Oid opno, int except)
{
	CatCList *members = SearchSysCacheList1(AMOPOPID, ObjectIdGetDatum(opno));
	bool found = false;

	for (int i = 0; i < members->n_members; i++)
	{
		Form_pg_amop member = (Form_pg_amop) GETSTRUCT(&members->members[i]->tuple);

		found |= member->amopmethod == method && member->amopstrategy != except;
	}
	ReleaseSysCacheList(members);
	return found;
}

static bool
gist_has_operator(Oid opno)
{
	return method_has_operator(GIST_AM_OID, opno, InvalidStrategy) ||
		   method_has_operator(GIST_AM_OID, get_commutator(opno), InvalidStrategy);
}

/* An operator on other types, such as LIKE, counts only between two tables. */
static bool
operator_is_spatial(const SpatialCall *call)
{
	int spatial =
		type_is_spatial(exprType(call->sides[0])) + type_is_spatial(exprType(call->sides[1]));

	if (OPERATOR_ORDERINGS(call->opno) != NIL)
		return false;
	return spatial == 2 || (gist_has_operator(call->opno) &&
							(spatial == 1 || (tables_read(call->sides[0]) != NULL &&
											  tables_read(call->sides[1]) != NULL)));
}

static bool
call_read(Node *node, SpatialCall *call)
{
	const ScalarArrayOpExpr *any = (ScalarArrayOpExpr *) node;
	int count = 0;
	ListCell *cell;

	if (IsA(node, OpExpr) || IsA(node, ScalarArrayOpExpr))
	{
		List *arguments = IsA(node, OpExpr) ? ((OpExpr *) node)->args : any->args;
		Oid opno = IsA(node, OpExpr) ? ((OpExpr *) node)->opno : any->opno;

		*call =
			(SpatialCall){node, get_opcode(opno), opno, {linitial(arguments), llast(arguments)}};
		return operator_is_spatial(call);
	}
	if (!IsA(node, FuncExpr))
		return false;
	*call = (SpatialCall){node, ((FuncExpr *) node)->funcid};
	foreach(cell, ((FuncExpr *) node)->args)
		if (count < 2 && type_is_spatial(exprType(lfirst(cell))))
			call->sides[count++] = lfirst(cell);
	return count == 2;
}

static bool
call_find(Node *node, void *found)
{
	SpatialCall call;

	if (node == NULL || IsA(node, Aggref) || IsA(node, WindowFunc) || IsA(node, SubPlan))
		return false;
	if (!call_read(node, &call) ||
		bms_equal(tables_read(call.sides[0]), tables_read(call.sides[1])))
		return expression_tree_walker(node, call_find, found);
	*(SpatialCall *) found = call;
	return true;
}

SpatialCall
spatial_call_find(Node *resolved)
{
	SpatialCall call = {0};

	call_find(resolved, &call);
	return call;
}

/* A function reaches an index through its planner support function. */
bool
spatial_call_is_indexable(const SpatialCall *call)
{
	return OidIsValid(call->opno) ? gist_has_operator(call->opno)
								  : OidIsValid(get_func_support(call->function));
}

bool
spatial_call_is_distance(const SpatialCall *call)
{
	return exprType(call->node) == FLOAT8OID || exprType(call->node) == FLOAT4OID;
}

int
join_inequalities(Node *resolved)
{
	const OpExpr *test = (OpExpr *) resolved;
	Bitmapset *left, *right;

	if (IsA(resolved, FuncExpr) && ((FuncExpr *) resolved)->funcid < FirstNormalObjectId &&
		strcmp(get_func_name(((FuncExpr *) resolved)->funcid), "overlaps") == 0)
		return bms_num_members(tables_read(resolved)) > 1 ? 2 : 0;
	if (!IsA(test, OpExpr) || !method_has_operator(BTREE_AM_OID, test->opno, BTEqualStrategyNumber))
		return 0;
	left = tables_read(linitial(test->args));
	right = tables_read(lsecond(test->args));
	return left != NULL && right != NULL && !bms_overlap(left, right);
}
