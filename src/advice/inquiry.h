/*
 * What gpugist.why() finds out about a statement.
 *
 * A *search* is a GiST scan, a join node, a tree scan, or any other plan node that tests a spatial
 * or range condition or sorts by a distance.  Each gets *findings*: one for each of its stages, and
 * others on where its time will go.
 */
#ifndef GG_INQUIRY_H
#define GG_INQUIRY_H

#include "advice/site.h"
#include "advice/spatial.h"

typedef enum Topic
{
	TOPIC_SEARCH,
	TOPIC_EXACT,
	TOPIC_AGGREGATE,
	TOPIC_READING, /* these two are no stages that could be batched */
	TOPIC_ELSEWHERE
} Topic;

typedef enum Answer
{
	ANSWER_NONE,
	ANSWER_NO,
	ANSWER_YES
} Answer;

/* Its texts may be NULL.  The reason is a clause, and the advice is sentences. */
typedef struct Finding
{
	Topic topic;
	Answer batched;
	const char *reason, *advice;
	const char *statement; /* one that helps, without its semicolon */

	/* For trials.c. */
	bool is_by_cost;                   /* nothing is known to be in the way */
	const char *if_unforceable;        /* the advice if force mode shows that something is */
	const struct SettingTrial *remedy; /* a setting that may get round what is; or NULL */
} Finding;

/* A spatial condition that is tested on the rows of a search. */
typedef struct Test
{
	Node *clause; /* resolved */
	SpatialCall call;
	bool in_kernels;
} Test;

typedef enum SearchKind
{
	SEARCH_GIST_SCAN,
	SEARCH_JOIN_NODE,
	SEARCH_TREE_SCAN,
	SEARCH_FILTER,
	SEARCH_RANGE,   /* a filter of two inequalities */
	SEARCH_NEAREST, /* a sort by a distance, or its minimum */
	SEARCH_FUNCTION /* a call that may hide searches */
} SearchKind;

typedef struct Search
{
	SearchKind kind;
	const Site *site;
	Oid index; /* or InvalidOid */
	const char *alias;
	Node *condition;  /* resolved */
	Node *as_written; /* the same, or the function that an index condition was derived from */
	SpatialCall call;
	Bitmapset *tables;
	List *tests;
	List *findings;
} Search;

/* A query as it was planned. */
typedef struct Planned
{
	PlannedStmt *statement;
	List *refusals;
	bool is_cursor;
} Planned;

static inline Finding *
finding_add(Search *search, Finding finding)
{
	search->findings =
		lappend(search->findings, memcpy(palloc(sizeof(Finding)), &finding, sizeof(Finding)));
	return llast(search->findings);
}

static inline bool
search_is_batched(const Search *search)
{
	return ((const Finding *) linitial(search->findings))->batched == ANSWER_YES;
}

/* statements.c */

/* A query of the statement, ready for the planner. */
typedef struct Question
{
	Query *query;
	const char *text;
	int cursor_options;
} Question;

/* Returns the Questions of one statement's text; rules may make several of it. */
extern List *questions_read(const char *text);

/* Plans a copy of the query, and checks that the caller may run it. */
extern Planned question_plan(const Question *question);

/* searches.c */

/* Returns the Searches of a plan, with no findings yet. */
extern List *searches_find(PlannedStmt *statement);

/* obstacles.c and unindexed.c: the first finding of a GiST scan, and of a filter or a sort. */
extern Finding scan_judge(const Planned *planned, const Search *search);
extern Finding unindexed_judge(Search *search);

/* Has a finding advise an index for the search's condition, if one is missing and can be made. */
extern void index_advise(const Search *search, Finding *finding);

/* stages.c */

/* Gives a search its findings, as far as its plan alone shows them. */
extern void search_judge(const Planned *planned, Search *search);

/* calls.c */

/* Returns the calls in a node's expressions of functions that may search for themselves. */
extern List *hiding_calls_find(const Plan *plan);
extern Finding hiding_call_judge(const Search *search);

/* Adds a finding for each slow function that is given the rows of a search. */
extern void slow_calls_report(Search *search);

/* trials.c */

typedef struct SettingTrial
{
	const char *name, *value;
} SettingTrial;

/* Returns the Searches of a query with all their findings, for which it may plan several times. */
extern List *question_answer(const Question *question);

#endif
