#include "postgres.h"

#include "executor/tree_pacing.h"

#define STOCK_SHARE (1.0 / 6)
#define LEAST_STOCK_SHARE (1.0 / 100)
#define SAVED_SHARE 0.5

/* The first guesses, in seconds. */
#define SET_UP 3e-4
#define ROW_KEPT 5e-7
#define ROW_COMPUTED 2e-6 /* if its key is an expression or a set */
#define ROW_SCANNED 1e-7
#define PROBE_SEARCHED 1e-6
#define MATCH_ORDERED 4e-8

/* Reading the clock would show in probes that are shorter than this, so only some are timed. */
#define SHORT_PROBE 1e-5
#define PROBES_A_SAMPLE 32

TreePacing
tree_pacing_make(const TreeScanSpec *spec)
{
	double row_seconds = spec->key.may_fail ? ROW_COMPUTED : ROW_KEPT;

	return (TreePacing){.share = STOCK_SHARE,
						.load_seconds = SET_UP + spec->rows_expected * row_seconds +
										spec->rows_scanned * ROW_SCANNED,
						.probe_seconds = PROBE_SEARCHED,
						.row_seconds = row_seconds};
}

void
tree_pacing_learn_rows(TreePacing *pacing, uint64 rows)
{
	if (pacing->row_seconds > 0)
		pacing->load_seconds =
			Max(pacing->load_seconds, SET_UP + (double) rows * pacing->row_seconds);
}

bool
tree_pacing_times_stock(TreePacing *pacing)
{
	uint64 probe = pacing->stock_probes++;

	if (probe < PROBES_A_SAMPLE || probe % PROBES_A_SAMPLE == 0 || pacing->mean > SHORT_PROBE)
		return true;
	pacing->balance += pacing->mean * pacing->share;
	return false;
}

void
tree_pacing_learn_stock(TreePacing *pacing, double seconds)
{
	pacing->balance += seconds * pacing->share;
	pacing->stock_seconds += seconds;
	pacing->longest = Max(pacing->longest, seconds);
	if (pacing->timed_probes++ > 0)
		pacing->mean =
			(pacing->stock_seconds - pacing->longest) / (double) (pacing->timed_probes - 1);
}

bool
tree_pacing_favours_search(const TreePacing *pacing)
{
	return pacing->mean * SAVED_SHARE > Min(pacing->probe_seconds, PROBE_SEARCHED);
}

double
tree_pacing_allowance(const TreePacing *pacing, uint32 probes, uint32 sure)
{
	double allowance = pacing->balance + sure * pacing->mean * pacing->share;

	return tree_pacing_favours_search(pacing) &&
				   allowance >= pacing->load_seconds + probes * pacing->probe_seconds
			   ? allowance
			   : 0;
}

static void
share_lower(TreePacing *pacing)
{
	pacing->share = Max(pacing->share / 2, LEAST_STOCK_SHARE);
}

void
tree_pacing_learn_failure(TreePacing *pacing, double seconds)
{
	pacing->balance -= seconds;
	pacing->load_seconds = Max(pacing->load_seconds, 2 * seconds);
	share_lower(pacing);
}

void
tree_pacing_learn_pass(TreePacing *pacing, PassCost cost)
{
	pacing->balance -= cost.load_seconds + cost.search_seconds;
	pacing->load_seconds = cost.loads_again ? cost.load_seconds : 0;
	pacing->row_seconds = 0;
	pacing->probe_seconds = (cost.search_seconds + cost.matches * MATCH_ORDERED) / cost.probes;
	if (pacing->probe_seconds > pacing->mean * SAVED_SHARE)
		share_lower(pacing);
	else
		pacing->share = STOCK_SHARE;
}

uint32
tree_pacing_most_matches(const TreePacing *pacing)
{
	return (uint32) Min(pacing->mean / MATCH_ORDERED, PG_UINT32_MAX);
}

void
tree_pacing_note_answer(TreePacing *pacing, uint32 matches, double seconds)
{
	pacing->balance += pacing->mean * SAVED_SHARE - matches * MATCH_ORDERED - seconds;
}
