#include "scheduler/model.h"

#include <math.h>

#define ENTRIES_A_PAGE 130
#define PAIRS_A_LEVEL 1.4
#define PROBES_TO_TRUST 32

/* These are rounded from calibrations.  Prices are in the order of Term. */
static const Prices defaults[] = {
	[HARDWARE_STOCK] = {.search = {{0, 1e-6, 3e-6, 1e-7}}},
	[HARDWARE_CPU] = {.search = {{1e-6, 2e-8, 1.2e-8, 1.5e-8, 3e-7}},
					  .host = {{2e-5, 0, 0, 0, 1.2e-6, 3e-9}}},
	[HARDWARE_GPU] = {.search = {{1.2e-4, 1e-9, 2e-10, 1e-9, 1e-8, 5e-11, 4e-10}},
					  .host = {{1e-5, 3e-9, 0, 6e-9, 1e-8, 0, 2e-10}}},
	[HARDWARE_OTHER] = {.search = {{5e-4, 5e-8, 1e-7, 2e-8, 1e-8, 5e-10}},
						.host = {{1e-5, 3e-9, 0, 6e-9, 1e-8, 0, 2e-10}}},
};

/* A fused join's probes are images, so the backend does not write them, and it checks no pages. */
static const Prices join_defaults[] = {
	[HARDWARE_CPU] = {.search = {{1e-6, 3e-9, 1.5e-8, 6e-9}}},
	[HARDWARE_GPU] = {.search = {{1.2e-4, 1e-10, 3e-11, 1e-9, 1e-7, 3e-11, 4e-10}},
					  .host = {{1e-5, 1e-11, 0, 2e-9, 2e-8, 0, 2e-10}}},
	[HARDWARE_OTHER] = {.search = {{5e-4, 1e-8, 5e-8, 2e-8, 1e-7, 3e-10}},
						.host = {{1e-5, 1e-11, 0, 2e-9, 2e-8, 0, 2e-10}}},
};

Prices
join_prices_default(Hardware hardware)
{
	return hardware == HARDWARE_STOCK ? defaults[hardware] : join_defaults[hardware];
}

Prices
prices_default(Hardware hardware)
{
	return defaults[hardware];
}

Work
index_work(const IndexModel *index, int kind)
{
	if (index->work[kind].pairs > 0)
		return index->work[kind];
	if (job_kinds[kind].reads_every_leaf)
		return (Work){index->pages, 1};
	return (Work){PAIRS_A_LEVEL * (1 + ceil(log(index->pages) / log(ENTRIES_A_PAGE))), 1};
}

void
work_learn(Work *work, const Load *load)
{
	double probes = load->of[TERM_PROBES];
	double weight = work->pairs > 0 ? probes / (probes + PROBES_TO_TRUST) : 1;

	work->pairs += weight * (load->of[TERM_PAIRS] / probes - work->pairs);
	work->hits += weight * (load->of[TERM_HITS] / probes - work->hits);
}

void
residency_learn(IndexModel *index, int route, double capacity, double met_bytes, double paged_bytes)
{
	double index_bytes = pages_in_use(index) * index->page_bytes;
	double weight = met_bytes / (met_bytes + PROBES_TO_TRUST * index->page_bytes);
	double before = index->resident[route];

	before += weight * (1 - fmin(paged_bytes / met_bytes, 1) - before);
	index->resident[route] = (float) fmin(fmin(before + paged_bytes / index_bytes, 1),
										  fmax(before, capacity / index_bytes));
}
