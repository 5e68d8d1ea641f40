/*
 * A setting is advised only if it is seen to help: the query is planned again with it, as under a
 * function's SET clause.
 */
#include "postgres.h"

#include "optimizer/cost.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"

#include "advice/inquiry.h"
#include "advice/tables.h"
#include "executor/spec.h"

/* The settings that can keep a plan from being batched, with their defaults. */
static const SettingTrial switches[] = {
	{"gpugist.enable_join", "on"}, {"enable_seqscan", "on"},  {"enable_indexscan", "on"},
	{"enable_bitmapscan", "on"},   {"enable_nestloop", "on"},
};

static const SettingTrial forcing = {"gpugist.mode", "force"};

typedef struct Trials
{
	const Question *question;
	List *settings, *results; /* the SettingTrials that were made, and the Searches of each */
} Trials;

static List *
searches_judge(const Question *question)
{
	Planned planned = question_plan(question);
	List *searches = searches_find(planned.statement);
	ListCell *cell;

	foreach(cell, searches)
		search_judge(&planned, lfirst(cell));
	return searches;
}

/* An error undoes the setting along with its transaction. */
static List *
trial_run(Trials *trials, const SettingTrial *setting)
{
	ListCell *tried, *result;
	int level;

	forboth(tried, trials->settings, result, trials->results)
		if (lfirst(tried) == setting)
			return lfirst(result);
	level = NewGUCNestLevel();
	set_config_option(setting->name, setting->value, PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE,
					  true, 0, false);
	trials->settings = lappend(trials->settings, (void *) setting);
	trials->results = lappend(trials->results, searches_judge(trials->question));
	AtEOXact_GUC(true, level);
	return llast(trials->results);
}

/* Two plans number their tables differently, so a search is known by their aliases. */
static List *
search_aliases(const Search *search)
{
	List *aliases = NIL;

	for (int place = -1; (place = bms_next_member(search->tables, place)) >= 0;)
		aliases = lappend(aliases, makeString(site_table(search->site, place)->eref->aliasname));
	return aliases;
}

/* Is a stage batched with the setting, in each search that is of the same tables? */
static bool
trial_helps(Trials *trials, const SettingTrial *setting, const Search *search, Topic topic)
{
	List *aliases = search_aliases(search);
	int batched = 0, others = 0;
	ListCell *cell, *item;

	if (strcmp(GetConfigOption(setting->name, false, false), setting->value) == 0)
		return false;
	foreach(cell, trial_run(trials, setting))
	{
		const Search *tried = lfirst(cell);
		List *own = search_aliases(tried);

		if (tried->kind == SEARCH_FUNCTION || list_difference(own, aliases) != NIL ||
			list_difference(aliases, own) != NIL)
			continue;
		foreach(item, tried->findings)
			if (((Finding *) lfirst(item))->topic == topic)
				*(((Finding *) lfirst(item))->batched == ANSWER_YES ? &batched : &others) += 1;
	}
	return batched > 0 && others == 0;
}

static char *
setting_statement(const SettingTrial *setting)
{
	return psprintf("SET %s = %s", setting->name, setting->value);
}

/* Returns false if the statistics of all the search's tables are fresh. */
static bool
analysis_advise(const Search *search, Finding *finding)
{
	const char *names = NULL, *proviso = "";

	for (int place = -1; (place = bms_next_member(search->tables, place)) >= 0;)
	{
		Oid table = stored_table(search->site, place);

		if (!OidIsValid(table) || !table_needs_analysis(table))
			continue;
		names = names != NULL ? psprintf("%s, %s", names, table_sql_name(table))
							  : table_sql_name(table);
		proviso = proviso[0] != '\0' ? proviso : table_sql_proviso(table);
	}
	if (names == NULL)
		return false;
	finding->advice =
		psprintf("The planner's statistics are missing or stale; analyze the table%s.", proviso);
	finding->statement = psprintf("ANALYZE %s", names);
	return true;
}

static void
finding_try(Trials *trials, const Search *search, Finding *finding)
{
	for (const SettingTrial *setting = switches; setting < switches + lengthof(switches); setting++)
		if (trial_helps(trials, setting, search, finding->topic))
		{
			*finding = (Finding){finding->topic, ANSWER_NO, psprintf("%s is off", setting->name),
								 "Turn it on.", setting_statement(setting)};
			return;
		}
	if (finding->remedy != NULL && trial_helps(trials, finding->remedy, search, finding->topic))
		finding->statement = setting_statement(finding->remedy);
	if (!finding->is_by_cost ||
		(finding->topic == TOPIC_SEARCH && analysis_advise(search, finding)))
		return;
	if (finding->advice == NULL)
		finding->advice = trial_helps(trials, &forcing, search, finding->topic)
							  ? "The planner expects this plan to be quicker. To compare, set "
								"gpugist.mode to force."
							  : finding->if_unforceable;
}

/* The later stages of a search that is not batched have no reasons of their own. */
List *
question_answer(const Question *question)
{
	Trials trials = {question};
	List *searches = searches_judge(question);
	ListCell *cell, *item;

	foreach(cell, batching_mode != MODE_OFF ? searches : NIL)
	{
		const Search *search = lfirst(cell);

		foreach(item, search->kind != SEARCH_FUNCTION ? search->findings : NIL)
		{
			Finding *finding = lfirst(item);

			if (finding->batched == ANSWER_NO && finding->topic != TOPIC_EXACT &&
				finding->reason != NULL)
				finding_try(&trials, search, finding);
		}
	}
	return searches;
}
