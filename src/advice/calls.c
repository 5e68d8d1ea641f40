/* Functions in which a query's time goes unseen: slow ones, and those that search for themselves.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/dependency.h"
#include "catalog/pg_language.h"
#include "catalog/pg_proc.h"
#include "nodes/nodeFuncs.h"
#include "parser/scansup.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "advice/inquiry.h"
#include "planner/planner.h"

/* PostGIS declares this cost, or more, for the functions that build a shape by GEOS or PROJ. */
#define SLOW_COST 5000

/* What is known of a function from pg_proc. */
typedef struct Definition
{
	Oid language;
	double cost;
	char *source; /* in lower case; NULL unless it is in SQL or a procedural language */
} Definition;

static Definition
definition_read(Oid function)
{
	HeapTuple row = SearchSysCache1(PROCOID, ObjectIdGetDatum(function));
	Definition definition = {0};
	bool has_no_tree, null;

	if (!HeapTupleIsValid(row))
		return definition;
	definition.language = ((Form_pg_proc) GETSTRUCT(row))->prolang;
	definition.cost = ((Form_pg_proc) GETSTRUCT(row))->procost;
	SysCacheGetAttr(PROCOID, row, Anum_pg_proc_prosqlbody, &has_no_tree);
	if (definition.language != INTERNALlanguageId && definition.language != ClanguageId)
	{
		const char *source = TextDatumGetCString(
			has_no_tree ? SysCacheGetAttr(PROCOID, row, Anum_pg_proc_prosrc, &null)
						: DirectFunctionCall1(pg_get_function_sqlbody, ObjectIdGetDatum(function)));

		definition.source = downcase_identifier(source, (int) strlen(source), false, false);
	}
	ReleaseSysCache(row);
	return definition;
}

/* Does the text have this, other than as the end of a longer name? */
static bool
mentions(const char *source, const char *word)
{
	for (const char *at = source; (at = strstr(at, word)) != NULL; at++)
		if (at == source || !isalpha((unsigned char) word[0]) ||
			!(isalnum((unsigned char) at[-1]) || at[-1] == '_'))
			return true;
	return false;
}

/* A body cannot be planned without being run, so this goes by its words. */
static bool
function_may_search(Oid function)
{
	static const char *const signs[] = {"st_", "&&", "<->", "@>", "<@"};
	const char *source = function >= FirstNormalObjectId ? definition_read(function).source : NULL;

	if (source == NULL || !(mentions(source, "from") || mentions(source, "update")) ||
		OidIsValid(getExtensionOfObject(ProcedureRelationId, function)))
		return false;
	for (size_t i = 0; i < lengthof(signs); i++)
		if (mentions(source, signs[i]))
			return true;
	return false;
}

static bool
hiding_calls_collect(Node *node, void *calls)
{
	if (node != NULL && IsA(node, FuncExpr) && function_may_search(((FuncExpr *) node)->funcid))
		*(List **) calls = lappend(*(List **) calls, node);
	return expression_tree_walker(node, hiding_calls_collect, calls);
}

List *
hiding_calls_find(const Plan *plan)
{
	List *calls = NIL;

	hiding_calls_collect((Node *) plan_expressions(plan), &calls);
	return calls;
}

Finding
hiding_call_judge(const Search *search)
{
	Oid function = castNode(FuncExpr, search->condition)->funcid;
	Oid language = definition_read(function).language;
	const char *kind = language == SQLlanguageId
						   ? "an SQL function that was not inlined"
						   : psprintf("written in %s", get_language_name(language, false));
	const char *call = site_describe(search->site, search->condition);

	if (search->tables == NULL)
		return (Finding){
			TOPIC_SEARCH, ANSWER_NONE,
			psprintf("%s is %s, so the plan does not show its searches", call, kind),
			"Ask about the queries in it. One that a loop runs for each row is not batched."};
	return (Finding){
		TOPIC_SEARCH, ANSWER_NO,
		psprintf("%s is %s, so it hides the loop, and searches for one row at a time", call, kind),
		"Write its query as a sub-select or a LATERAL join. An SQL function is inlined if it "
		"returns a set, is called in FROM, and is STABLE and not STRICT."};
}

/* No aggregate can declare a cost, so the one that is slow is known by its name. */
static bool
slow_calls_collect(Node *node, void *names)
{
	Oid function = node == NULL          ? InvalidOid
				   : IsA(node, FuncExpr) ? ((FuncExpr *) node)->funcid
				   : IsA(node, Aggref)   ? ((Aggref *) node)->aggfnoid
										 : InvalidOid;

	if (OidIsValid(function) && type_is_spatial(get_func_rettype(function)) &&
		(definition_read(function).cost >= SLOW_COST ||
		 (IsA(node, Aggref) && strcmp(get_func_name(function), "st_union") == 0)))
		*(List **) names =
			list_append_unique(*(List **) names, makeString(get_func_name(function)));
	return expression_tree_walker(node, slow_calls_collect, names);
}

static const char *
slow_call_advice(const char *name)
{
	if (strcmp(name, "st_intersection") == 0 || strcmp(name, "st_difference") == 0)
		return "Cut large shapes up with ST_Subdivide first, or skip the pairs in which one covers "
			   "the other.";
	if (strcmp(name, "st_buffer") == 0)
		return "If the buffer only stands for a distance, use ST_DWithin.";
	return NULL;
}

/* Above an aggregate or a limit, a function is given few rows. */
void
slow_calls_report(Search *search)
{
	List *names = NIL;
	ListCell *cell;

	slow_calls_collect(search->condition, &names);
	for (const Site *site = search->site; site != NULL && !IsA(site->plan, Limit);
		 site = site->parent)
	{
		slow_calls_collect((Node *) plan_expressions(site->plan), &names);
		if (IsA(site->plan, Agg) || site->subplan != NULL)
			break;
	}
	foreach(cell, names)
		finding_add(
			search,
			(Finding){TOPIC_ELSEWHERE, ANSWER_NONE,
					  psprintf("%s() is not batched, and may well take longer than the search",
							   strVal(lfirst(cell))),
					  slow_call_advice(strVal(lfirst(cell)))});
}
