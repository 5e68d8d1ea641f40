#include "postgres.h"

#include "executor/pacing.h"

#define SHRINK_FACTOR 4

/* Sub-batches start short where they must first show how much to keep, or that the scan is used. */
#define FIRST_SHORT_LIMIT 64
#define SHORT_LIMIT_GROWTH 8
#define PROBES_TO_JUDGE 32

/*
 * A search that overflows is wasted.  So where a large first batch has room for few hits a probe,
 * a short sub-batch goes first.
 */
#define FEWEST_ROWS_TO_SAMPLE 32768
#define ROWS_SAMPLED 1024
#define HITS_A_PROBE_TO_ALLOW 8

/* Where not every row may be wanted, a search finds at most so many times the hits taken so far. */
#define HITS_AHEAD 8

/* So many first matches are kept beyond the expected limit, which also tells if there are many. */
#define SPARE_MATCHES 3

/*
 * Signatures need more spares: they let false matches pass and only bound a distance, and resuming
 * means another pass over the whole index.
 */
#define SPARE_SETS 10

static uint32
fewest_kept(const Pipeline *pipeline)
{
	uint32 limit = (uint32) pipeline->spec->expected_limit;
	uint32 spare = pipeline->depth_first->reads_every_leaf   ? SPARE_SETS + limit
				   : pipeline->spec->order != NULL           ? 1
				   : pipeline->depth_first->exact_candidates ? 0
															 : SPARE_MATCHES;

	return limit == 0 ? 0 : Min(limit + spare, MOST_KEPT);
}

void
pacing_init(Pacing *pacing, const Pipeline *pipeline, bool starts_short)
{
	pacing->keep = pacing->fewest_kept = fewest_kept(pipeline);
	pacing->must_keep = pipeline->spec->order != NULL || pipeline->depth_first->exact_candidates;
	pacing->row_limit = starts_short || pacing->keep > 0 ? FIRST_SHORT_LIMIT : MOST_BATCH_SIZE;
}

static void
keep_set(Pacing *pacing, uint32 keep)
{
	pacing->keep = keep;
	pacing->searched = pacing->hits = pacing->cut_short = 0;
	pacing->use = (CursorUse){0};
}

/*
 * A probe that must be resumed costs as much as some dozens of candidates kept for nothing.  And
 * where few probes have more matches than are kept, finding them all is the quicker search.
 */
void
pacing_choose_keep(Pacing *pacing)
{
	const CursorUse *use = &pacing->use;
	uint32 keep = pacing->keep, fewest = pacing->fewest_kept;

	if (fewest == 0 || pacing->searched < PROBES_TO_JUDGE)
		return;
	if (keep == 0)
		keep = pacing->hits > 2 * (uint64) pacing->searched * fewest ? fewest : 0;
	else if (!pacing->must_keep && pacing->cut_short < pacing->searched / 4)
		keep = 0;
	else if (use->resumed > use->opened / 16)
		keep =
			(uint32) Min(Max(keep + keep / 2 + 1, 2 * use->taken / Max(use->opened, 1)), MOST_KEPT);
	else if (use->resumed == 0 && 4 * use->taken < (uint64) keep * use->opened)
		keep = Max(keep / 2, fewest);
	keep_set(pacing, keep);
}

uint32
pacing_rows(const Pacing *pacing, uint32 ready, uint32 hit_room)
{
	uint32 rows = Min(pacing->row_limit, ready);

	return batching_mode == MODE_AUTO && !pacing->has_searched && rows >= FEWEST_ROWS_TO_SAMPLE &&
				   rows > hit_room / HITS_A_PROBE_TO_ALLOW
			   ? ROWS_SAMPLED
			   : rows;
}

uint32
pacing_hit_room(const Pacing *pacing, uint64 probes_so_far, uint32 most)
{
	return (uint32) Min(Max(HITS_AHEAD * (pacing->hits_taken + probes_so_far), MOST_KEPT), most);
}

/* A lone probe that wanted only a few of all its matches is tried again depth first. */
bool
pacing_shrink(Pacing *pacing, const SubBatch *batch)
{
	bool lone = batch->request.count == 1;
	bool shrinks = !lone || (pacing->fewest_kept > 0 && pacing->keep == 0);

	if (shrinks)
		pacing->row_limit = Max(batch->request.probes.count / SHRINK_FACTOR, 1);
	if (lone && pacing->fewest_kept > 0)
		keep_set(pacing, pacing->fewest_kept);
	return shrinks;
}

void
pacing_learn(Pacing *pacing, const SubBatch *batch)
{
	const SearchRequest *request = &batch->request;
	/* The few probes of a sample share fewer inner rows than the whole batch would. */
	bool is_sample = !pacing->has_searched && request->probes.count == ROWS_SAMPLED &&
					 pacing->row_limit > ROWS_SAMPLED;
	double fullness = Max(is_sample ? 0 : batch->row_share,
						  HITS_MARGIN * (batch->hit_count + 1.0) / request->hit_room);
	double growth = pacing->fewest_kept > 0 ? SHORT_LIMIT_GROWTH : 2;
	double limit = Min(request->probes.count / fullness, growth * pacing->row_limit);

	pacing->row_limit = (uint32) Max(Min(limit, MOST_BATCH_SIZE), 1);
	pacing->has_searched = true;
	pacing->searched += request->count;
	pacing->hits += batch->hit_count;
	pacing->hits_taken += batch->hit_count;
	for (uint32 i = 0; request->query.keep > 0 && i < request->count; i++)
		pacing->cut_short += !isinf(request->probes.bounds[request->ids[i]]);
}
