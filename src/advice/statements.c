/* From a statement's text to the plans of its queries.  Nothing is run. */
#include "postgres.h"

#include "catalog/namespace.h"
#include "catalog/pg_class.h"
#include "executor/executor.h"
#include "rewrite/rewriteHandler.h"
#include "tcop/tcopprot.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "advice/inquiry.h"
#include "planner/refusals.h"

static void
statement_refuse(void)
{
	ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("gpugist.why() takes only a query, or a statement that holds one"),
			errdetail("Those are SELECT, INSERT, UPDATE, DELETE, MERGE, DECLARE, CREATE TABLE AS, "
					  "and CREATE or REFRESH MATERIALIZED VIEW."));
}

static RawStmt *
statement_parse(const char *text)
{
	List *statements = pg_parse_query(text);

	if (list_length(statements) != 1)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("gpugist.why() takes exactly one statement"),
				errdetail("The text has %d.", list_length(statements)));
	return linitial(statements);
}

/* The stored query would be checked against its owner's rights, and its text is the caller's. */
static char *
view_text(const RangeVar *name)
{
	Oid view = RangeVarGetRelid(name, AccessShareLock, false);

	if (get_rel_relkind(view) != RELKIND_MATVIEW)
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("\"%s\" is not a materialized view", name->relname));
	return TextDatumGetCString(DirectFunctionCall1(pg_get_viewdef, ObjectIdGetDatum(view)));
}

/* A rule may add a NOTIFY, which has no plan. */
static List *
questions_of(List *queries, const char *text, int cursor_options)
{
	List *questions = NIL;
	ListCell *cell;

	foreach(cell, queries)
	{
		Question *question = palloc(sizeof(Question));

		*question = (Question){lfirst(cell), text, cursor_options};
		if (question->query->commandType != CMD_UTILITY)
			questions = lappend(questions, question);
	}
	return questions;
}

List *
questions_read(const char *text)
{
	RawStmt *raw = statement_parse(text);
	const Node *kind = raw->stmt, *holder;
	List *queries;
	Query *held;

	if (IsA(kind, RefreshMatViewStmt))
		return questions_read(view_text(((const RefreshMatViewStmt *) kind)->relation));
	if (!(IsA(kind, SelectStmt) || IsA(kind, InsertStmt) || IsA(kind, UpdateStmt) ||
		  IsA(kind, DeleteStmt) || IsA(kind, MergeStmt) || IsA(kind, DeclareCursorStmt) ||
		  (IsA(kind, CreateTableAsStmt) &&
		   IsA(((const CreateTableAsStmt *) kind)->query, SelectStmt))))
		statement_refuse();
	queries = pg_analyze_and_rewrite_fixedparams(raw, text, NULL, 0, NULL);
	holder = queries != NIL ? linitial_node(Query, queries)->utilityStmt : NULL;
	if (holder == NULL || IsA(holder, NotifyStmt))
		return questions_of(queries, text, CURSOR_OPT_PARALLEL_OK);

	/* The query within is still to be rewritten, which is what adds row security. */
	held = castNode(Query, IsA(holder, DeclareCursorStmt)
							   ? ((const DeclareCursorStmt *) holder)->query
							   : ((const CreateTableAsStmt *) holder)->query);
	return questions_of(QueryRewrite(held), text,
						IsA(holder, DeclareCursorStmt)
							? ((const DeclareCursorStmt *) holder)->options
							: CURSOR_OPT_PARALLEL_OK);
}

/* Starting a plan as EXPLAIN does checks the caller's rights, and runs nothing. */
static void
rights_check(PlannedStmt *statement, const char *text)
{
	QueryDesc *query = CreateQueryDesc(statement, text, GetActiveSnapshot(), InvalidSnapshot,
									   None_Receiver, NULL, NULL, 0);

	ExecutorStart(query, EXEC_FLAG_EXPLAIN_ONLY);
	ExecutorEnd(query);
	FreeQueryDesc(query);
}

Planned
question_plan(const Question *question)
{
	Planned planned = {.is_cursor = question->cursor_options & CURSOR_OPT_FAST_PLAN};

	planned.statement = plan_listing_refusals(copyObject(question->query), question->text,
											  question->cursor_options, &planned.refusals);
	rights_check(planned.statement, question->text);
	return planned;
}
