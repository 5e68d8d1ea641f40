#include "scheduler/dispatch.h"

/* One more route must cut the time to this, as predictions are not that good. */
#define WORTH_ADDING 0.97

/* A device keeps back part of a share that is this many times its latency, for others to take over.
 */
#define LONG_SHARE 64
#define FIRST_SLICE 0.75

/* The part of all search time that may go on trials. */
#define TRIAL_SHARE 0.01

/* An answer that is later than this was to a session that has gone. */
#define LONGEST_OVERDUE 2.0

/* One price for the CPU serves all sets, though their signatures differ in length. */
#define SETS_MARGIN 2

#define CROWDED 0.5
#define REGRET_SECONDS 600.0
#define ROUNDS_WHEN_UNCHECKED 3

/* Without the library's care for NaN, these are one instruction. */
static inline double
least(double a, double b)
{
	return a < b ? a : b;
}

static inline double
most(double a, double b)
{
	return a > b ? a : b;
}

static inline Load
load_of(const Batch *batch, const IndexModel *index, int route, double probes, double met,
		double resident)
{
	double rounds = route < DEVICE_ROUTES ? 1 + ROUNDS_WHEN_UNCHECKED * batch->unchecked : 1;
	Load load = {{
		[TERM_FIXED] = rounds,
		[TERM_PROBES] = probes * rounds,
		[TERM_PAIRS] = probes * batch->work.pairs,
		[TERM_HITS] = probes * batch->work.hits,
		[TERM_PAGES] =
			route < DEVICE_ROUTES ? most(batch->known_pages, met) * (1 + batch->unchecked) : met,
		[TERM_PAGED_BYTES] = met * index->page_bytes * (1 - resident),
	}};

	/* Pinning lasts for the session, which will likely see as many batches again. */
	if (route < DEVICE_ROUTES && (batch->unpinned >> route & 1))
		load.of[TERM_PINNED_BYTES] = batch->pinned_bytes / (1 + batch->batches_before +
															batch->probes_to_come / batch->probes);
	return load;
}

/* The root and the level below it are met by all; it is the lowest level that takes many pages. */
static double
batch_pages(const Batch *batch, const IndexModel *index, double probes)
{
	return pages_met(pages_in_use(index), probes * most(batch->work.pairs - 2, 1));
}

Load
batch_load(const Batch *batch, const IndexModel *index, int route, double probes, double resident)
{
	return load_of(batch, index, route, probes, batch_pages(batch, index, probes), resident);
}

static void
regret_fade(IndexModel *index, double now)
{
	double kept = most(1 - (now - index->regretted_at) / REGRET_SECONDS, 0);

	index->cpu_regret *= kept;
	index->device_regret *= kept;
	index->regretted_at = now;
}

/*
 * As in renting skis: buy once the rent still to pay, and that already paid, reach the price.
 * `gain` is what this batch would save if the price were paid.
 */
static bool
worth_buying(const Batch *batch, double gain, double price, double *regret)
{
	bool worth = gain * (1 + batch->probes_to_come / batch->probes) + *regret >= price;

	*regret = worth ? most(*regret - price, 0) : *regret + most(gain, 0);
	return worth;
}

static float *
stock_seconds(IndexModel *index, const Batch *batch)
{
	return &index->stock_seconds[batch->kind - KIND_FLAT][batch->strategy % STOCK_STRATEGIES];
}

double
stock_predict(const RouteModel *routes, IndexModel *index, const Batch *batch, double probes)
{
	Load load = batch_load(batch, index, STOCK_ROUTE, probes, 1);

	if (batch->kind >= KIND_FLAT && *stock_seconds(index, batch) > 0)
		return probes * *stock_seconds(index, batch);
	return fit_predict(&routes[STOCK_ROUTE].prices[batch->kind].run, &load);
}

/* A geometric mean, so that one probe on cold buffers does not outweigh many quick ones. */
void
stock_report(RouteModel *stock, IndexModel *index, const Batch *batch, Sample *run)
{
	double probes = run->load.of[TERM_PROBES], before, weight;

	run->load = batch_load(batch, index, STOCK_ROUTE, probes, 1);
	if (batch->kind < KIND_FLAT)
	{
		fit_learn(&stock->prices[batch->kind].run, run);
		return;
	}
	before = *stock_seconds(index, batch);
	weight = before > 0 ? probes / (probes + 1) : 1;
	*stock_seconds(index, batch) =
		(float) (pow(most(run->seconds, 1e-9) / probes, weight) * pow(before, 1 - weight));
}

/* What the CPU would take for the batch, with the checks of its pages. */
static double
cpu_predict(const RouteModel *routes, const IndexModel *index, const Batch *batch)
{
	const Prices *cpu = &routes[CPU_ROUTE].prices[batch->kind];
	Load load = batch_load(batch, index, CPU_ROUTE, batch->probes, index->resident[CPU_ROUTE]);

	return fit_predict(&cpu->run, &load) + fit_predict(&cpu->host, &load) * batch->unchecked;
}

bool
stock_trial_is_due(const RouteModel *routes, IndexModel *index, const Batch *batch)
{
	double seconds;

	if (batch->kind < KIND_FLAT)
		return false;
	seconds = *stock_seconds(index, batch);
	if (seconds > 0 &&
		index->stock_credit + TRIAL_SHARE * cpu_predict(routes, index, batch) < seconds)
		return false;
	index->stock_credit -= seconds;
	return true;
}

void
setback_report(Setback *setback, double seconds, double wasted, double now)
{
	if (wasted > 0)
		*setback = (Setback){seconds, now + wasted / TRIAL_SHARE};
}

bool
batching_pays(const RouteModel *routes, IndexModel *index, const Batch *batch, double *scan_regret,
			  double now)
{
	const Prices *cpu = &routes[CPU_ROUTE].prices[batch->kind];
	Load load = batch_load(batch, index, CPU_ROUTE, batch->probes, index->resident[CPU_ROUTE]);
	double stock = stock_predict(routes, index, batch, batch->probes);
	double gain =
		stock - fit_predict(&cpu->run, &load) * (batch->kind >= KIND_FLAT ? SETS_MARGIN : 1);
	Load checks = {{[TERM_FIXED] = batch->known_pages == 0,
					[TERM_PAGES] = load.of[TERM_PAGES] * batch->unchecked}};
	Load images = {{[TERM_PAGED_BYTES] = load.of[TERM_PAGED_BYTES] * batch->unchecked}};
	double checking = fit_predict(&cpu->host, &checks) + batch->start_up;

	if (now < index->cpu_setback.until && stock < index->cpu_setback.seconds)
		return false;
	/* Checks serve this scan alone, and images everyone. */
	regret_fade(index, now);
	if (!worth_buying(batch, gain, checking, scan_regret) ||
		!worth_buying(batch, most(gain - checking, gain / 4), fit_predict(&cpu->host, &images),
					  &index->cpu_regret))
		return false;
	if (batch->kind >= KIND_FLAT)
		index->stock_credit += TRIAL_SHARE * cpu_predict(routes, index, batch);
	return true;
}

/* Pages met grow ever more slowly, so a line is drawn through the whole batch and a quarter of it.
 */
typedef struct Secant
{
	double probes[2], met[2];
	double per_probe; /* one over the distance between them */
} Secant;

static Line
line_through(const Fit *fit, const Load loads[2], const Secant *secant)
{
	double whole = fit_predict(fit, &loads[0]);
	double slope = (whole - fit_predict(fit, &loads[1])) * secant->per_probe;

	return (Line){whole - slope * secant->probes[0], slope};
}

static void
lane_price(Lane *lane, const RouteModel *routes, const IndexModel *index, const Batch *batch,
		   const Secant *secant, double resident)
{
	const Prices *prices = &routes[lane->route].prices[batch->kind];
	Load loads[2] = {
		load_of(batch, index, lane->route, secant->probes[0], secant->met[0], resident),
		load_of(batch, index, lane->route, secant->probes[1], secant->met[1], resident)};

	lane->run = line_through(&prices->run, loads, secant);
	lane->host =
		lane->route == CPU_ROUTE ? (Line){0, 0} : line_through(&prices->host, loads, secant);
	lane->rate = 1 / (lane->run.slope + lane->host.slope);
	if (routes[lane->route].uses_cores)
	{
		lane->host = (Line){lane->host.fixed + lane->run.fixed, lane->host.slope + lane->run.slope};
		lane->run = (Line){0, 0};
	}
}

/* When the lanes in `set` would end the probes left; infinity if one of them would be no use. */
static double
set_seconds(const Dispatch *dispatch, uint64_t set)
{
	const Lane *cpu = &dispatch->lanes[0];
	double cpu_rate = (set & 1) ? cpu->rate : 0;
	double rate = cpu_rate, head_start = cpu->start * cpu_rate, last_start = 0, latency = INFINITY;
	double host_fixed = 0, host_rate = 0, seconds, host;

	for (uint64_t rest = set & ~UINT64_C(1); rest != 0; rest &= rest - 1)
	{
		const Lane *lane = &dispatch->lanes[__builtin_ctzll(rest)];
		double host_share = lane->host.slope * lane->rate;
		double net_rate = lane->rate - host_share * cpu_rate;

		rate += net_rate;
		head_start += lane->start * net_rate + lane->host.fixed * cpu_rate;
		host_fixed += lane->host.fixed - lane->start * host_share;
		host_rate += host_share;
		last_start = most(last_start, lane->start);
		latency = least(latency, lane->run.fixed);
	}
	seconds = (dispatch->left + head_start) / rate;
	host = host_fixed + host_rate * seconds;
	if (rate <= 0 || seconds <= last_start || ((set & 1) && host + cpu->start >= seconds))
		return INFINITY;
	return (set & 1) ? seconds : most(seconds, host + latency);
}

/*
 * What is overdue may well take as long again.  On top comes a toll: a slice's latency holds up all
 * who queue behind it, so a crowded device is kept for slices that use it well.
 */
static double
queue_seconds(const RouteModel *route, double latency, double now)
{
	double overdue = now - route->answer_due;

	double queue =
		most(route->busy_until - now, 0) +
		(route->answer_due > 0 && overdue > 0 && overdue < LONGEST_OVERDUE ? overdue : 0);

	return queue > route->usual_slice && route->usual_slice > 0
			   ? queue + latency * (queue / route->usual_slice - 1)
			   : queue;
}

/* Starts from the best lane, and adds the others, best first, where each helps. */
static void
plan(Dispatch *dispatch, const RouteModel *routes, double now)
{
	Lane *lanes = dispatch->lanes;
	double alone[DEVICE_ROUTES + 1], queued, total = 0;
	uint8_t order[DEVICE_ROUTES + 1] = {0};
	uint64_t set;

	alone[0] = 0;

	for (int i = 0; i < dispatch->lane_count; i++)
	{
		int place = i;

		lanes[i].start = most(lanes[i].busy ? fabs(lanes[i].free_at - now) : 0,
							  queue_seconds(&routes[lanes[i].route], lanes[i].run.fixed, now)) +
						 lanes[i].run.fixed + lanes[i].host.fixed;
		alone[i] = lanes[i].start + dispatch->left / lanes[i].rate;
		for (; place > 0 && alone[order[place - 1]] > alone[i]; place--)
			order[place] = order[place - 1];
		order[place] = (uint8_t) i;
	}

	set = UINT64_C(1) << order[0];
	dispatch->seconds = alone[order[0]];
	queued = lanes[order[0]].start - lanes[order[0]].run.fixed - lanes[order[0]].host.fixed;
	for (int i = 1; i < dispatch->lane_count; i++)
	{
		uint64_t larger = set | UINT64_C(1) << order[i];
		double seconds =
			lanes[order[i]].start < dispatch->seconds ? set_seconds(dispatch, larger) : INFINITY;

		/* Time in a queue is no reason to lengthen it with work that another lane could do. */
		if (seconds - queued < WORTH_ADDING * (dispatch->seconds - queued))
		{
			set = larger;
			dispatch->seconds = seconds;
		}
	}

	for (int i = 1; i < dispatch->lane_count; i++)
	{
		lanes[i].share = (set >> i & 1) ? (dispatch->seconds - lanes[i].start) * lanes[i].rate : 0;
		total += lanes[i].share;
	}
	lanes[0].share = (set & 1) ? most(dispatch->left - total, 0) : 0;
	for (int i = 1; !(set & 1) && i < dispatch->lane_count; i++)
		lanes[i].share *= dispatch->left / total;
}

/* Plans as if devices held all of the index that they can, where getting there pays. */
static void
warmth_consider(Dispatch *dispatch, const RouteModel *routes, IndexModel *index, const Batch *batch,
				const Secant *secant, double now)
{
	Dispatch warm;
	bool any_cold = false;
	double price = 0;

	warm.left = dispatch->left;
	warm.lane_count = dispatch->lane_count;
	for (int i = 0; i < dispatch->lane_count; i++)
	{
		int route = dispatch->lanes[i].route;
		double room = least(routes[route].capacity / (pages_in_use(index) * index->page_bytes), 1);

		warm.lanes[i] = dispatch->lanes[i];
		if (i > 0 && index->resident[route] < WORTH_ADDING * room)
		{
			lane_price(&warm.lanes[i], routes, index, batch, secant, room);
			any_cold = true;
		}
	}
	if (!any_cold)
		return;
	plan(&warm, routes, now);
	for (int i = 1; i < warm.lane_count; i++)
		if (warm.lanes[i].share > 0)
			price += lane_seconds(&dispatch->lanes[i], warm.lanes[i].share) -
					 lane_seconds(&warm.lanes[i], warm.lanes[i].share);

	regret_fade(index, now);
	if (price > 0 &&
		worth_buying(batch, dispatch->seconds - warm.seconds, price, &index->device_regret))
	{
		dispatch->seconds = warm.seconds;
		for (int i = 0; i < warm.lane_count; i++)
			dispatch->lanes[i] = warm.lanes[i];
	}
}

/* An unused route earns credit, and spends it on a slice whose probes outweigh its latency. */
static void
trial_consider(Dispatch *dispatch, RouteModel *routes)
{
	double credit = TRIAL_SHARE * dispatch->seconds / most(dispatch->lane_count - 1, 1);

	for (int i = 0; i < dispatch->lane_count; i++)
	{
		Lane *lane = &dispatch->lanes[i];
		RouteModel *route = &routes[lane->route];
		double probes = most(
			least(2 * (lane->run.fixed + lane->host.fixed) * lane->rate, dispatch->left / 2.0), 1);

		route->trial_credit = lane->share > 0 ? 0 : route->trial_credit + credit;
		if (route->trial_credit >= lane->start + probes / lane->rate && dispatch->left > 0)
		{
			route->trial_credit = 0;
			route->on_trial = true;
			lane->trial = (uint32_t) probes;
			dispatch->left -= lane->trial;
		}
	}
}

void
dispatch_begin(Dispatch *dispatch, RouteModel *routes, IndexModel *index, const Batch *batch,
			   double now)
{
	double probes = batch->probes;
	Secant secant = {{probes, probes / 4},
					 {batch_pages(batch, index, probes), batch_pages(batch, index, probes / 4)},
					 4 / (3 * probes)};

	dispatch->left = batch->probes;
	dispatch->lane_count = 1;
	dispatch->lanes[0] = (Lane){.route = CPU_ROUTE};
	for (uint32_t rest = now < index->device_setback.until ? 0 : batch->devices; rest != 0;
		 rest &= rest - 1)
		dispatch->lanes[dispatch->lane_count++] = (Lane){.route = __builtin_ctz(rest)};
	for (int i = 0; i < dispatch->lane_count; i++)
		lane_price(&dispatch->lanes[i], routes, index, batch, &secant,
				   index->resident[dispatch->lanes[i].route]);

	plan(dispatch, routes, now);
	dispatch->planned_at = now;
	warmth_consider(dispatch, routes, index, batch, &secant, now);
	trial_consider(dispatch, routes);
}

/* The CPU stops when a device comes free, to give it more; unless that would cost more than it
 * saves. */
static double
cpu_slice(const Dispatch *dispatch, double now)
{
	const Lane *cpu = &dispatch->lanes[0];
	double probes = cpu->share;

	for (int i = 1; i < dispatch->lane_count; i++)
	{
		const Lane *lane = &dispatch->lanes[i];

		if (lane->busy && lane->share > 0)
			probes =
				least(probes, most(fabs(lane->free_at - now) - cpu->run.fixed, 4 * cpu->run.fixed) *
								  cpu->rate);
	}
	return probes;
}

static double
device_slice(const Dispatch *dispatch, const Lane *lane)
{
	double latency =
		lane->start + (dispatch->lanes[0].share > 0 ? dispatch->lanes[0].run.fixed : 0);
	bool shared = lane->share < dispatch->left - 1.0;

	return shared && lane->share > LONG_SHARE * latency * lane->rate ? FIRST_SLICE * lane->share
																	 : lane->share;
}

uint32_t
dispatch_take(Dispatch *dispatch, const RouteModel *routes, Lane *lane, double now)
{
	uint32_t probes = lane->trial;

	lane->trial = 0;
	if (probes == 0 && dispatch->left > 0)
	{
		/* Lanes that ask at one instant go by one plan. */
		if (now != dispatch->planned_at)
			plan(dispatch, routes, now);
		dispatch->planned_at = now;
		probes = (uint32_t) least(
			ceil(lane == dispatch->lanes ? cpu_slice(dispatch, now) : device_slice(dispatch, lane)),
			dispatch->left);
		dispatch->left -= probes;
		lane->share = most(lane->share - probes, 0);
	}
	if (probes > 0)
	{
		lane->busy = true;
		lane->free_at = now + lane->start + probes / lane->rate;
	}
	return probes;
}

void
slice_report(RouteModel *model, IndexModel *index, int route, int kind, Work *work, Sample *run,
			 double host_seconds)
{
	Load *load = &run->load;
	double met;

	work_learn(work, load);
	work_learn(&index->work[kind], load);
	met = batch_pages(&(Batch){.work = *work}, index, load->of[TERM_PROBES]);
	if (route == CPU_ROUTE)
		load->of[TERM_PAGES] = met;
	else
	{
		residency_learn(index, route, model->capacity, met * index->page_bytes,
						load->of[TERM_PAGED_BYTES]);
		fit_learn(&model->prices[kind].host, &(Sample){*load, host_seconds});
	}
	/* A trial is the only news in a long while.  If it went well, it leaves credit for another. */
	if (model->on_trial)
		model->trial_credit += most(fit_predict(&model->prices[kind].run, load) - run->seconds, 0);
	(model->on_trial ? fit_relearn : fit_learn)(&model->prices[kind].run, run);
	model->on_trial = false;
}

void
spread_report(IndexModel *index, Work work, double probes, double pages_checked)
{
	index->crowded_pages = 0;
	if (pages_checked < CROWDED * batch_pages(&(Batch){.work = work}, index, probes))
		index->crowded_pages = pages_checked;
}

void
route_enqueue(RouteModel *route, double seconds, double now)
{
	route->busy_until = most(route->busy_until, now) + seconds;
	route->usual_slice += (seconds - route->usual_slice) / 16;
	if (route->answer_due == 0 || route->answer_due < now - LONGEST_OVERDUE)
		route->answer_due = route->busy_until;
}

void
route_answered(RouteModel *route, double predicted, double seconds)
{
	route->busy_until += seconds - predicted;
	route->answer_due = 0;
}
