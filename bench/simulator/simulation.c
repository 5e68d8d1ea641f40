/* A client takes the steps of src/dispatch/dispatcher.c, on a clock of its own. */
#include "simulation.h"

#include <math.h>
#include <stdlib.h>

#include "support/random.h"

#define THRESHOLD 32768
#define SECONDS_TO_SEE_A_DEATH 0.002

typedef struct Slice
{
	double probes; /* 0 if there is none */
	double ends_at, seconds, paged_bytes, predicted;
	bool lost;
} Slice;

typedef struct Client
{
	double now, began_at;
	double probes_done;
	int batches_done;
	bool in_batch;
	unsigned short dice[3]; /* for batch sizes, which are the same under every policy */
	Batch batch;
	Schedule schedule;
	double shares[1 + MOST_GPUS]; /* where the policy fixes them */
	Slice slices[MOST_GPUS];
} Client;

typedef struct Simulation
{
	const Scenario *scenario;
	Policy policy;
	GpuState gpus[MOST_GPUS];
	RouteModel routes[ROUTES];
	IndexModel index;
	int batches_begun;
} Simulation;

static bool
is_scheduled(Policy policy)
{
	return policy >= POLICY_CALIBRATED && policy <= POLICY_ADAPTIVE;
}

/* What a traversal would report, with the CPU's pages reckoned as the server reckons them. */
static Load
slice_load(const Scenario *scenario, int route, double probes, double paged_bytes)
{
	IndexModel index = {scenario->pages, PAGE_BYTES};
	Batch batch = {.work = {true_pairs(scenario), 1}, .known_pages = true_known_pages(scenario)};
	Load load = batch_load(&batch, &index, route, probes, 1);

	load.of[TERM_PAGES] = route == CPU_ROUTE ? load.of[TERM_PAGES] : batch.known_pages;
	load.of[TERM_PAGED_BYTES] = paged_bytes;
	return load;
}

void
routes_calibrate(const Scenario *scenario, RouteModel *routes)
{
	for (int place = 0; place <= scenario->gpu_count; place++)
	{
		int route = place == 0 ? CPU_ROUTE : place - 1;
		Prices *prices = routes[route].prices;
		Sample searches[60], hosts[60];

		for (int i = 0; i < 60; i++)
		{
			Scenario own = {.weight = i % 3 == 2 ? 4 : 1,
							.pages = i % 3 == 2 ? MEASURED_PAGES / 50.0 : MEASURED_PAGES,
							.touched = 1,
							.gpus = {scenario->gpus[place > 0 ? route : 0]}};
			GpuState state = {.factor = 1, .resident = i % 3 == 1 ? 0.5 : 1};
			double probes = pow(4, (i / 3) % 10);
			Load load = slice_load(&own, route, probes,
								   place == 0 ? 0 : true_paged_bytes(&own, &state, probes));

			searches[i] =
				(Sample){load, noise_draw(scenario) *
								   (place == 0 ? true_cpu_seconds(&own, probes)
											   : true_gpu_seconds(&own, 0, &state, probes))};
			hosts[i] = (Sample){load, noise_draw(scenario) * true_host_seconds(probes)};
		}
		fit_calibrate(&prices->search, searches, 60);
		if (place > 0)
			fit_calibrate(&prices->host, hosts, 60);
	}
}

static int
gpu_least_queued(const Simulation *simulation)
{
	int best = 0;

	for (int gpu = 0; gpu < simulation->scenario->gpu_count; gpu++)
		if (simulation->gpus[gpu].factor > 0 &&
			(best == 0 || simulation->gpus[gpu].free_at < simulation->gpus[best - 1].free_at))
			best = 1 + gpu;
	return best;
}

static void
batch_begin(Simulation *simulation, Client *client)
{
	const Scenario *scenario = simulation->scenario;
	Policy policy = simulation->policy;
	uint32_t probes = batch_size_draw(scenario, client->dice, client->batches_done);
	uint32_t alive = 0;
	int place = 0;

	if (scenario->turns && simulation->batches_begun == scenario->clients * scenario->batches / 2)
		for (int gpu = 0; gpu < scenario->gpu_count; gpu++)
			simulation->gpus[gpu].factor = scenario->gpus[gpu].slowdown;
	for (int gpu = 0; gpu < scenario->gpu_count; gpu++)
		alive |= (uint32_t) !simulation->gpus[gpu].known_dead << gpu;
	client->batch = (Batch){probes, .work = index_work(&simulation->index, 0),
							.known_pages = true_known_pages(scenario), .devices = alive};
	client->in_batch = true;
	client->began_at = client->now;

	if (policy == POLICY_GPU || (policy == POLICY_THRESHOLD && probes >= THRESHOLD))
		place = gpu_least_queued(simulation);
	else if (policy == POLICY_ROUND_ROBIN)
		place = simulation->batches_begun % (1 + scenario->gpu_count);
	simulation->batches_begun++;
	if (is_scheduled(policy))
		schedule_begin(&client->schedule, simulation->routes, &simulation->index, &client->batch,
					   client->now);
	else if (policy >= POLICY_ORACLE)
		oracle_share(scenario, simulation->gpus, policy == POLICY_WARM_ORACLE, client->now, probes,
					 client->shares);
	else
		client->shares[place > 0 && (alive >> (place - 1) & 1) ? place : 0] = probes;
}

static Leg *
lane_of(const Simulation *simulation, Client *client, int route)
{
	for (int i = 0; is_scheduled(simulation->policy) && i < client->schedule.leg_count; i++)
		if (client->schedule.legs[i].route == route)
			return &client->schedule.legs[i];
	return NULL;
}

/* A fixed share, or a dead GPU's slice, or what the scheduler gives. */
static double
slice_take(const Simulation *simulation, Client *client, int place, double now)
{
	Leg *leg = lane_of(simulation, client, place == 0 ? CPU_ROUTE : place - 1);
	double probes = client->shares[place];

	client->shares[place] = 0;
	if (probes > 0 || leg == NULL || leg->busy)
		return probes;
	return schedule_take(&client->schedule, simulation->routes, leg, now);
}

static void
slice_learn(Simulation *simulation, int route, const Slice *slice, double host_seconds)
{
	Sample search = {slice_load(simulation->scenario, route, slice->probes, slice->paged_bytes),
					 slice->seconds};
	RouteModel frozen = simulation->routes[route];
	Work work = simulation->index.work[0];

	slice_report(simulation->policy == POLICY_CALIBRATED ? &frozen : &simulation->routes[route],
				 &simulation->index, route, 0, &work, &search, host_seconds);
}

static void
gpu_ask(Simulation *simulation, Client *client, int gpu, double probes)
{
	const Scenario *scenario = simulation->scenario;
	GpuState *state = &simulation->gpus[gpu];
	Slice *slice = &client->slices[gpu];
	Load load = batch_load(&client->batch, &simulation->index, gpu, probes,
						   simulation->index.resident[gpu]);

	double predicted = fit_predict(&simulation->routes[gpu].prices->search, &load);

	client->now += true_host_seconds(probes) / 2;
	route_enqueue(&simulation->routes[gpu], predicted, client->now);
	*slice = (Slice){probes, client->now + SECONDS_TO_SEE_A_DEATH, .predicted = predicted,
					 .lost = state->factor == 0};
	if (slice->lost)
		return;
	slice->paged_bytes = true_paged_bytes(scenario, state, probes);
	slice->seconds = true_gpu_seconds(scenario, gpu, state, probes) * noise_draw(scenario);
	slice->ends_at = state->free_at = fmax(state->free_at, client->now) + slice->seconds;
	gpu_page_in(scenario, gpu, state, probes);
}

static void
gpu_hear(Simulation *simulation, Client *client, int gpu)
{
	Slice *slice = &client->slices[gpu];
	Leg *leg = lane_of(simulation, client, gpu);
	double host = true_host_seconds(slice->probes);

	if (slice->lost)
	{
		simulation->gpus[gpu].known_dead = true;
		client->shares[0] += slice->probes;
		if (leg != NULL)
			leg_lost(leg);
	}
	else
	{
		client->now += host / 2;
		route_answered(&simulation->routes[gpu], slice->predicted, slice->seconds);
		slice_learn(simulation, gpu, slice, host * noise_draw(simulation->scenario));
		if (leg != NULL)
			leg_done(leg);
	}
	slice->probes = 0;
}

/* Returns false when the batch is over. */
static bool
client_step(Simulation *simulation, Client *client)
{
	const Scenario *scenario = simulation->scenario;
	double next = INFINITY, now;
	Slice own = {0};

	for (int gpu = 0; gpu < scenario->gpu_count; gpu++)
		if (client->slices[gpu].probes > 0 && client->slices[gpu].ends_at <= client->now)
			gpu_hear(simulation, client, gpu);
	now = client->now;
	for (int gpu = 0; gpu < scenario->gpu_count; gpu++)
	{
		double probes =
			client->slices[gpu].probes > 0 ? 0 : slice_take(simulation, client, 1 + gpu, now);

		if (probes > 0)
			gpu_ask(simulation, client, gpu, probes);
		if (client->slices[gpu].probes > 0)
			next = fmin(next, client->slices[gpu].ends_at);
	}

	own.probes = slice_take(simulation, client, 0, now);
	if (own.probes > 0)
	{
		own.seconds = true_cpu_seconds(scenario, own.probes) * noise_draw(scenario);
		client->now += own.seconds;
		slice_learn(simulation, CPU_ROUTE, &own, 0);
		leg_done(&client->schedule.legs[0]);
	}
	else if (next < INFINITY)
		client->now = fmax(client->now, next);
	return own.probes > 0 || next < INFINITY;
}

static void
simulation_start(Simulation *simulation, Client *clients, long seed)
{
	const Scenario *scenario = simulation->scenario;

	srand48(seed);
	simulation->index = (IndexModel){scenario->pages, PAGE_BYTES};
	simulation->routes[CPU_ROUTE].prices[0] = prices_default(HARDWARE_CPU);
	for (int gpu = 0; gpu < scenario->gpu_count; gpu++)
	{
		simulation->gpus[gpu].factor = 1;
		simulation->routes[gpu] =
			(RouteModel){{prices_default(HARDWARE_GPU)}, scenario->gpus[gpu].capacity};
	}
	if (simulation->policy == POLICY_CALIBRATED || simulation->policy == POLICY_ADAPTIVE)
		routes_calibrate(scenario, simulation->routes);
	for (int i = 0; i < scenario->clients; i++)
		clients[i] = (Client){.dice = {1, (unsigned short) seed, (unsigned short) (7919 * i)}};
}

double
simulate(const Scenario *scenario, Policy policy, long seed, double *seconds)
{
	Simulation *simulation = must_alloc(1, sizeof(Simulation));
	Client *clients = must_alloc(scenario->clients, sizeof(Client));
	double probes = 0, busy_seconds = 0;

	*simulation = (Simulation){scenario, policy};
	simulation_start(simulation, clients, seed);
	for (;;)
	{
		Client *client = NULL;

		for (int i = 0; i < scenario->clients; i++)
			if (clients[i].batches_done < scenario->batches &&
				(client == NULL || clients[i].now < client->now))
				client = &clients[i];
		if (client == NULL)
			break;
		if (!client->in_batch)
			batch_begin(simulation, client);
		if (client_step(simulation, client))
			continue;
		if (seconds != NULL && client == clients)
			seconds[client->batches_done] = client->now - client->began_at;
		probes += client->batch.probes;
		busy_seconds += client->now - client->began_at;
		client->probes_done += client->batch.probes;
		spread_report(&simulation->index, simulation->index.work[0], client->probes_done,
					  true_pages_met(scenario, client->probes_done));
		client->batches_done++;
		client->in_batch = false;
	}
	free(simulation);
	free(clients);
	return probes / (busy_seconds / scenario->clients);
}
