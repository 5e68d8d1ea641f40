#include "postgres.h"

#include "access/detoast.h"
#include "executor/executor.h"

#include "compat.h"
#include "executor/tentative.h"

#define SCANS_ALL_WEIGHED 4
#define SCANS_A_SAMPLE 32

/* The number of an index's tentative scans since one was heavy. */
typedef struct Streak
{
	Oid index;
	uint32 length;
} Streak;

static uint32 *
streak_of(Oid index)
{
	static Streak streaks[31];
	Streak *streak = &streaks[index % lengthof(streaks)];

	if (streak->index != index)
		*streak = (Streak){index};
	return &streak->length;
}

static bool
has_large_input(List *inputs, ExprContext *context)
{
	ListCell *cell;

	foreach(cell, inputs)
	{
		bool null;
		Datum value = ExecEvalExprSwitchContext(lfirst(cell), context, &null);

		if (!null && toast_raw_datum_size(value) >= FEWEST_HEAVY_BYTES)
			return true;
	}
	return false;
}

bool
tentative_is_weighed(const JoinSpec *spec, PlanState *node, const Feed *feed, List **inputs)
{
	uint32 streak = (*streak_of(spec->index))++;
	OuterRows rows;

	if (streak < SCANS_ALL_WEIGHED || streak % SCANS_A_SAMPLE == 0 ||
		(feed != NULL && feed->buffer->count > FEWEST_PROBES))
		return true;
	if (*inputs == NIL)
		*inputs = ExecInitExprList(spec->inputs, node);
	if (feed == NULL)
		return has_large_input(*inputs, node->ps_ExprContext);
	rows = feed_rows(feed, 0);
	for (uint32 row = 0; row < feed->buffer->count; row++)
	{
		outer_row_bind(&rows, row);
		if (has_large_input(*inputs, node->ps_ExprContext))
			return true;
	}
	return false;
}

void
tentative_learn(const JoinSpec *spec, uint64 probes, uint64 hits)
{
	if (spec->tentative && probes > 0 && hits / probes >= FEWEST_HEAVY_HITS)
		*streak_of(spec->index) = 0;
}
