#include "scheduler/schedule.h"

#include "engine/asserts.h"

/*
 * Another route is added only if it cuts the time to this fraction, as predictions are not exact.
 */
#define WORTH_ADDING 0.97

/*
 * If a device's share takes this many times its latency, its first slice is only part of it, so
 * that other routes can take over the rest.
 */
#define LONG_SHARE 64
#define FIRST_SLICE 0.75

/* The part of all search time that may go on trials. */
#define TRIAL_SHARE 0.01

/* An answer that is later than this was to a session that has gone. */
#define LONGEST_OVERDUE 2.0

/* Among sets the CPU must win by this factor, as one price serves signatures of all lengths. */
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

/*
 * Returns how many pages this many probes meet.  All meet the root and the level below it, so only
 * their other visits count.
 */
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
 * Decides whether to pay a one-time price, by the ski-rental rule: buy once the rent still to pay,
 * and that already paid (*regret), reach the price.  `gain` is what this batch would save if the
 * price were paid.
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
	return &index->stock_seconds[job_kinds[batch->kind].depth_first]
								[batch->strategy % STOCK_STRATEGIES];
}

double
stock_predict(const RouteModel *routes, IndexModel *index, const Batch *batch, double probes)
{
	Load load = batch_load(batch, index, STOCK_ROUTE, probes, 1);

	if (job_kinds[batch->kind].reads_every_leaf && *stock_seconds(index, batch) > 0)
		return probes * *stock_seconds(index, batch);
	return fit_predict(&routes[STOCK_ROUTE].prices[batch->kind].search, &load);
}

/*
 * The measured time is a geometric mean, so that one probe on cold buffers does not outweigh many
 * quick ones.
 */
void
stock_report(RouteModel *stock, IndexModel *index, const Batch *batch, Sample *sample)
{
	double probes = sample->load.of[TERM_PROBES], before, weight;

	sample->load = batch_load(batch, index, STOCK_ROUTE, probes, 1);
	if (!job_kinds[batch->kind].reads_every_leaf)
	{
		fit_learn(&stock->prices[batch->kind].search, sample);
		return;
	}
	before = *stock_seconds(index, batch);
	weight = before > 0 ? probes / (probes + 1) : 1;
	*stock_seconds(index, batch) =
		(float) (pow(most(sample->seconds, 1e-9) / probes, weight) * pow(before, 1 - weight));
}

/* Returns the seconds that the CPU would take for the batch, with the checks of its pages. */
static double
cpu_predict(const RouteModel *routes, const IndexModel *index, const Batch *batch)
{
	const Prices *cpu = &routes[CPU_ROUTE].prices[batch->kind];
	Load load = batch_load(batch, index, CPU_ROUTE, batch->probes, index->resident[CPU_ROUTE]);

	return fit_predict(&cpu->search, &load) + fit_predict(&cpu->host, &load) * batch->unchecked;
}

bool
stock_trial_is_due(const RouteModel *routes, IndexModel *index, const Batch *batch)
{
	double seconds;

	if (!job_kinds[batch->kind].reads_every_leaf)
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
	double gain = stock - fit_predict(&cpu->search, &load) *
							  (job_kinds[batch->kind].reads_every_leaf ? SETS_MARGIN : 1);
	Load checks = {{[TERM_FIXED] = batch->known_pages == 0,
					[TERM_PAGES] = load.of[TERM_PAGES] * batch->unchecked}};
	Load images = {{[TERM_PAGED_BYTES] = load.of[TERM_PAGED_BYTES] * batch->unchecked}};
	double checking = fit_predict(&cpu->host, &checks) + batch->start_up;

	if (now < index->cpu_setback.until && stock < index->cpu_setback.seconds)
		return false;
	/*
	 * Checking pages serves only this scan, but making images serves every session, so each has its
	 * own regret.
	 */
	regret_fade(index, now);
	if (!worth_buying(batch, gain, checking, scan_regret) ||
		!worth_buying(batch, most(gain - checking, gain / 4), fit_predict(&cpu->host, &images),
					  &index->cpu_regret))
		return false;
	if (job_kinds[batch->kind].reads_every_leaf)
		index->stock_credit += TRIAL_SHARE * cpu_predict(routes, index, batch);
	return true;
}

/*
 * Pages met grow ever more slowly, so a line is drawn through the whole batch and a quarter of it.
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
leg_price(Leg *leg, const RouteModel *routes, const IndexModel *index, const Batch *batch,
		  const Secant *secant, double resident)
{
	const Prices *prices = &routes[leg->route].prices[batch->kind];
	Load loads[2] = {
		load_of(batch, index, leg->route, secant->probes[0], secant->met[0], resident),
		load_of(batch, index, leg->route, secant->probes[1], secant->met[1], resident)};

	leg->search = line_through(&prices->search, loads, secant);
	leg->host = leg->route == CPU_ROUTE ? (Line){0, 0} : line_through(&prices->host, loads, secant);
	leg->rate = 1 / (leg->search.slope + leg->host.slope);
	if (routes[leg->route].uses_cores)
	{
		leg->host =
			(Line){leg->host.fixed + leg->search.fixed, leg->host.slope + leg->search.slope};
		leg->search = (Line){0, 0};
	}
}

/*
 * Returns the seconds in which the legs in `set` would finish the probes left, or infinity if one
 * of them would be of no use.
 */
static double
set_seconds(const Schedule *schedule, uint64_t set)
{
	const Leg *cpu = &schedule->legs[0];
	double cpu_rate = (set & 1) ? cpu->rate : 0;
	double rate = cpu_rate, head_start = cpu->start * cpu_rate, last_start = 0, latency = INFINITY;
	double host_fixed = 0, host_rate = 0, seconds, host;

	for (uint64_t rest = set & ~UINT64_C(1); rest != 0; rest &= rest - 1)
	{
		const Leg *leg = &schedule->legs[__builtin_ctzll(rest)];
		double host_share = leg->host.slope * leg->rate;
		double net_rate = leg->rate - host_share * cpu_rate;

		rate += net_rate;
		head_start += leg->start * net_rate + leg->host.fixed * cpu_rate;
		host_fixed += leg->host.fixed - leg->start * host_share;
		host_rate += host_share;
		last_start = most(last_start, leg->start);
		latency = least(latency, leg->search.fixed);
	}
	seconds = (schedule->left + head_start) / rate;
	host = host_fixed + host_rate * seconds;
	if (rate <= 0 || seconds <= last_start || ((set & 1) && host + cpu->start >= seconds))
		return INFINITY;
	return (set & 1) ? seconds : most(seconds, host + latency);
}

/*
 * Returns the expected wait for a route.  A slice that is overdue may well take as long again.  On
 * top comes a toll: a slice's latency holds up all who queue behind it, so a crowded device is kept
 * for slices that use it well.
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

/*
 * Shares the probes left among the legs.  It starts from the best leg, and adds the others, best
 * first, where each helps.
 */
static void
plan(Schedule *schedule, const RouteModel *routes, double now)
{
	Leg *legs = schedule->legs;
	double alone[DEVICE_ROUTES + 1], queued, total = 0;
	uint8_t order[DEVICE_ROUTES + 1] = {0};
	uint64_t set;

	alone[0] = 0;

	for (int i = 0; i < schedule->leg_count; i++)
	{
		int place = i;

		legs[i].start = most(legs[i].busy ? fabs(legs[i].free_at - now) : 0,
							 queue_seconds(&routes[legs[i].route], legs[i].search.fixed, now)) +
						legs[i].search.fixed + legs[i].host.fixed;
		alone[i] = legs[i].start + schedule->left / legs[i].rate;
		for (; place > 0 && alone[order[place - 1]] > alone[i]; place--)
			order[place] = order[place - 1];
		order[place] = (uint8_t) i;
	}

	set = UINT64_C(1) << order[0];
	schedule->seconds = alone[order[0]];
	queued = legs[order[0]].start - legs[order[0]].search.fixed - legs[order[0]].host.fixed;
	for (int i = 1; i < schedule->leg_count; i++)
	{
		uint64_t larger = set | UINT64_C(1) << order[i];
		double seconds =
			legs[order[i]].start < schedule->seconds ? set_seconds(schedule, larger) : INFINITY;

		/* Time in a queue is no reason to lengthen it with work that another leg could do. */
		if (seconds - queued < WORTH_ADDING * (schedule->seconds - queued))
		{
			set = larger;
			schedule->seconds = seconds;
		}
	}

	for (int i = 1; i < schedule->leg_count; i++)
	{
		legs[i].share = (set >> i & 1) ? (schedule->seconds - legs[i].start) * legs[i].rate : 0;
		total += legs[i].share;
	}
	legs[0].share = (set & 1) ? most(schedule->left - total, 0) : 0;
	for (int i = 1; !(set & 1) && i < schedule->leg_count; i++)
		legs[i].share *= schedule->left / total;
}

/*
 * Plans again as if each device held as much of the index as it can, and takes that plan if paging
 * the index in pays.
 */
static void
warmth_consider(Schedule *schedule, const RouteModel *routes, IndexModel *index, const Batch *batch,
				const Secant *secant, double now)
{
	Schedule warm;
	bool any_cold = false;
	double price = 0;

	warm.left = schedule->left;
	warm.leg_count = schedule->leg_count;
	for (int i = 0; i < schedule->leg_count; i++)
	{
		int route = schedule->legs[i].route;
		double room = least(routes[route].capacity / (pages_in_use(index) * index->page_bytes), 1);

		warm.legs[i] = schedule->legs[i];
		if (i > 0 && index->resident[route] < WORTH_ADDING * room)
		{
			leg_price(&warm.legs[i], routes, index, batch, secant, room);
			any_cold = true;
		}
	}
	if (!any_cold)
		return;
	plan(&warm, routes, now);
	for (int i = 1; i < warm.leg_count; i++)
		if (warm.legs[i].share > 0)
			price += leg_seconds(&schedule->legs[i], warm.legs[i].share) -
					 leg_seconds(&warm.legs[i], warm.legs[i].share);

	regret_fade(index, now);
	if (price > 0 &&
		worth_buying(batch, schedule->seconds - warm.seconds, price, &index->device_regret))
	{
		schedule->seconds = warm.seconds;
		for (int i = 0; i < warm.leg_count; i++)
			schedule->legs[i] = warm.legs[i];
	}
}

/*
 * Gives trials to unused routes, so that their prices stay current.  Such a route earns credit, and
 * spends it on a slice whose probes outweigh its latency.
 */
static void
trial_consider(Schedule *schedule, RouteModel *routes)
{
	double credit = TRIAL_SHARE * schedule->seconds / most(schedule->leg_count - 1, 1);

	for (int i = 0; i < schedule->leg_count; i++)
	{
		Leg *leg = &schedule->legs[i];
		RouteModel *route = &routes[leg->route];
		double probes = most(
			least(2 * (leg->search.fixed + leg->host.fixed) * leg->rate, schedule->left / 2.0), 1);

		route->trial_credit = leg->share > 0 ? 0 : route->trial_credit + credit;
		if (route->trial_credit >= leg->start + probes / leg->rate && schedule->left > 0)
		{
			route->trial_credit = 0;
			route->on_trial = true;
			leg->trial = (uint32_t) probes;
			GG_ASSERT(leg->trial <= schedule->left);
			schedule->left -= leg->trial;
		}
	}
}

void
schedule_begin(Schedule *schedule, RouteModel *routes, IndexModel *index, const Batch *batch,
			   double now)
{
	double probes = batch->probes;
	Secant secant = {{probes, probes / 4},
					 {batch_pages(batch, index, probes), batch_pages(batch, index, probes / 4)},
					 4 / (3 * probes)};

	GG_ASSERT(batch->probes > 0 && batch->kind < JOB_KINDS);
	schedule->left = batch->probes;
	schedule->leg_count = 1;
	schedule->legs[0] = (Leg){.route = CPU_ROUTE};
	for (uint32_t rest = now < index->device_setback.until ? 0 : batch->devices; rest != 0;
		 rest &= rest - 1)
		schedule->legs[schedule->leg_count++] = (Leg){.route = __builtin_ctz(rest)};
	for (int i = 0; i < schedule->leg_count; i++)
		leg_price(&schedule->legs[i], routes, index, batch, &secant,
				  index->resident[schedule->legs[i].route]);

	plan(schedule, routes, now);
	schedule->planned_at = now;
	warmth_consider(schedule, routes, index, batch, &secant, now);
	trial_consider(schedule, routes);
}

/*
 * Returns the size of the CPU's next slice.  It ends when a device comes free, so that the device
 * can be given more, unless so short a slice would cost more than it saves.
 */
static double
cpu_slice(const Schedule *schedule, double now)
{
	const Leg *cpu = &schedule->legs[0];
	double probes = cpu->share;

	for (int i = 1; i < schedule->leg_count; i++)
	{
		const Leg *leg = &schedule->legs[i];

		if (leg->busy && leg->share > 0)
			probes = least(
				probes, most(fabs(leg->free_at - now) - cpu->search.fixed, 4 * cpu->search.fixed) *
							cpu->rate);
	}
	return probes;
}

static double
device_slice(const Schedule *schedule, const Leg *leg)
{
	double latency =
		leg->start + (schedule->legs[0].share > 0 ? schedule->legs[0].search.fixed : 0);
	bool shared = leg->share < schedule->left - 1.0;

	return shared && leg->share > LONG_SHARE * latency * leg->rate ? FIRST_SLICE * leg->share
																   : leg->share;
}

uint32_t
schedule_take(Schedule *schedule, const RouteModel *routes, Leg *leg, double now)
{
	uint32_t probes = leg->trial;

	GG_ASSERT(leg >= schedule->legs && leg < schedule->legs + schedule->leg_count && !leg->busy);
	leg->trial = 0;
	if (probes == 0 && schedule->left > 0)
	{
		/* Legs that ask at the same instant go by one plan. */
		if (now != schedule->planned_at)
			plan(schedule, routes, now);
		schedule->planned_at = now;
		probes = (uint32_t) least(
			ceil(leg == schedule->legs ? cpu_slice(schedule, now) : device_slice(schedule, leg)),
			schedule->left);
		schedule->left -= probes;
		leg->share = most(leg->share - probes, 0);
	}
	if (probes > 0)
	{
		leg->busy = true;
		leg->free_at = now + leg->start + probes / leg->rate;
	}
	return probes;
}

void
slice_report(RouteModel *model, IndexModel *index, int route, int kind, Work *work, Sample *sample,
			 double host_seconds)
{
	Load *load = &sample->load;
	double met;

	GG_ASSERT(route >= 0 && route <= CPU_ROUTE && kind >= 0 && kind < JOB_KINDS);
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
	/*
	 * A trial is the route's only sample in a long while, so it weighs more.  If it went well, it
	 * leaves credit for another.
	 */
	if (model->on_trial)
		model->trial_credit +=
			most(fit_predict(&model->prices[kind].search, load) - sample->seconds, 0);
	(model->on_trial ? fit_relearn : fit_learn)(&model->prices[kind].search, sample);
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
