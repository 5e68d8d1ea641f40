/* gpugist.why() and gpugist.why_stages(): what is found out about a statement's searches, as rows.
 */
#include "postgres.h"

#include "funcapi.h"

#include "admin/result.h"
#include "advice/inquiry.h"

PG_FUNCTION_INFO_V1(gpugist_why);
PG_FUNCTION_INFO_V1(gpugist_why_stages);

static const char *const topics[] = {
	[TOPIC_SEARCH] = "search",   [TOPIC_EXACT] = "exact test",    [TOPIC_AGGREGATE] = "aggregate",
	[TOPIC_READING] = "reading", [TOPIC_ELSEWHERE] = "elsewhere",
};

static void
error_locate(void *sql)
{
	int position = geterrposition();

	if (position > 0)
	{
		errposition(0);
		internalerrposition(position);
		internalerrquery(sql);
	}
}

static List *
searches_of_call(FunctionCallInfo fcinfo)
{
	char *sql = text_to_cstring(PG_GETARG_TEXT_PP(0));
	ErrorContextCallback locator = {error_context_stack, error_locate, sql};
	List *searches = NIL;
	ListCell *cell;

	InitMaterializedSRF(fcinfo, 0);
	error_context_stack = &locator;
	foreach(cell, questions_read(sql))
		searches = list_concat(searches, question_answer(lfirst(cell)));
	error_context_stack = locator.previous;
	return searches;
}

static void
put_optional(ResultRow *row, const char *text)
{
	put_text(row, text != NULL ? text : "");
}

static ResultRow
row_begin(const Search *search)
{
	ResultRow row = {0};

	put(&row, OidIsValid(search->index), ObjectIdGetDatum(search->index));
	put_optional(&row, search->alias);
	return row;
}

static void
put_answer(ResultRow *row, const Finding *finding)
{
	put(row, finding->batched != ANSWER_NONE, BoolGetDatum(finding->batched == ANSWER_YES));
	put_optional(row, finding->reason);
}

/* Returns the line that tells of a finding after the first; or NULL. */
static const char *
finding_sentence(const Finding *finding)
{
	const char *topic = topics[finding->topic];

	if (finding->batched == ANSWER_YES)
		return psprintf("The %s is batched.", topic);
	if (finding->reason == NULL)
		return NULL;
	return finding->batched == ANSWER_NO
			   ? psprintf("The %s is not batched: %s.", topic, finding->reason)
			   : psprintf("%s.", finding->reason);
}

static void
line_add(StringInfo text, const char *line)
{
	if (line != NULL)
		appendStringInfo(text, "%s%s", text->len > 0 ? "\n" : "", line);
}

/* The columns of why() are released, so all that they have no place for goes into its advice. */
static char *
advice_of(const Search *search)
{
	StringInfoData text;
	ListCell *cell;

	initStringInfo(&text);
	foreach(cell, search->findings)
	{
		const Finding *finding = lfirst(cell);

		line_add(&text, foreach_current_index(cell) > 0 ? finding_sentence(finding) : NULL);
		line_add(&text, finding->advice);
		line_add(&text, finding->statement != NULL ? psprintf("%s;", finding->statement) : NULL);
	}
	return text.data;
}

Datum
gpugist_why(PG_FUNCTION_ARGS)
{
	ListCell *cell;

	foreach(cell, searches_of_call(fcinfo))
	{
		const Search *search = lfirst(cell);
		ResultRow row = row_begin(search);

		put_answer(&row, linitial(search->findings));
		put_text(&row, advice_of(search));
		row_return(fcinfo, &row);
	}
	PG_RETURN_VOID();
}

Datum
gpugist_why_stages(PG_FUNCTION_ARGS)
{
	ListCell *cell, *item;

	foreach(cell, searches_of_call(fcinfo))
	{
		const Search *search = lfirst(cell);

		foreach(item, search->findings)
		{
			const Finding *finding = lfirst(item);
			ResultRow row = row_begin(search);

			put_text(&row, site_describe(search->site, search->as_written));
			put_text(&row, topics[finding->topic]);
			put_answer(&row, finding);
			put_optional(&row, finding->advice);
			put_optional(&row, finding->statement);
			row_return(fcinfo, &row);
		}
	}
	PG_RETURN_VOID();
}
