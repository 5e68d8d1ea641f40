#include "postgres.h"

#include "executor/tree_pacing.h"

#define STOCK_SHARE 0.25
#define SAVED_SHARE 0.5

/* The first guesses, in seconds. */
#define SET_UP 3e-4
#define ROW_KEPT 4e-7
#define ROW_SCANNED 5e-8
#define PROBE_SEARCHED 1e-6

/* Reading the clock would show in probes that are shorter than this, so only some are timed. */
#define SHORT_PROBE 1e-5
#define PROBES_A_SAMPLE 32

TreePacing
tree_pacing_make(const TreeScanSpec *spec)
{
	return (TreePacing){.load_seconds = SET_UP + spec->rows_expected * ROW_KEPT +
										spec->rows_scanned * ROW_SCANNED,
						.probe_seconds = PROBE_SEARCHED};
}

bool
tree_pacing_times_stock(TreePacing *pacing)
{
	uint64 probe = pacing->stock_probes++;

	if (probe < PROBES_A_SAMPLE || probe % PROBES_A_SAMPLE == 0 || pacing->mean > SHORT_PROBE)
		return true;
	pacing->balance += pacing->mean * STOCK_SHARE;
	return false;
}

void
tree_pacing_learn_stock(TreePacing *pacing, double seconds)
{
	pacing->balance += seconds * STOCK_SHARE;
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
	double allowance = pacing->balance + sure * pacing->mean * SAVED_SHARE;

	return tree_pacing_favours_search(pacing) &&
				   allowance >= pacing->load_seconds + Max(probes, sure) * pacing->probe_seconds
			   ? allowance
			   : 0;
}

void
tree_pacing_learn_pass(TreePacing *pacing, double seconds, double load_seconds,
					   double probe_seconds)
{
	pacing->balance -= seconds;
	pacing->load_seconds = load_seconds;
	pacing->probe_seconds = probe_seconds;
}

void
tree_pacing_note_answer(TreePacing *pacing, double seconds)
{
	pacing->balance += pacing->mean * SAVED_SHARE - seconds;
}
