#include "postgres.h"

#include "executor/executor.h"

#include "kernels/box_tests.h"
#include "refine/screen.h"

#define PAIRS_TO_JUDGE 1024
#define TESTS_A_REJECTION 8
#define PREFETCH_PAIRS 16

void
screen_pairs(Screen *screen, const OuterRows *outer, const PairBatch *batch)
{
	const CandidatePair *end = batch->pairs + batch->count;

	for (CandidatePair *pair = batch->pairs;
		 pair < end && pair->row != NULL &&
		 screen->tested < PAIRS_TO_JUDGE + TESTS_A_REJECTION * screen->rejected;
		 pair++)
	{
		if (end - pair > 2 * PREFETCH_PAIRS)
		{
			PREFETCH(&outer->rows[pair[2 * PREFETCH_PAIRS].probe]);
			PREFETCH(outer->rows[pair[PREFETCH_PAIRS].probe]);
			PREFETCH(row_nulls(outer->store, outer->rows[pair[PREFETCH_PAIRS].probe]));
			PREFETCH(pair[PREFETCH_PAIRS].row);
		}
		ResetExprContext(screen->context);
		outer_row_bind(outer, pair->probe);
		row_load(screen->rows, pair->row, screen->context->ecxt_scantuple);
		screen->tested++;
		if (ExecQual(screen->conditions, screen->context))
			continue;
		pair->verdict = GG_MISS;
		screen->rejected++;
	}
}
