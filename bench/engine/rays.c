/*
 * A camera goes round a mesh, one frame a round.  The mesh is a knobbly ball, or the CSV file that
 * GPUGIST_MESH names.  The CPU's time includes preparing the rays and putting them in order; a
 * device's, ordering and both transfers.
 */
#include "rays.h"

#include <err.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "embree_peer.h"
#include "engine/clock.h"
#include "support/random.h"
#include "support/rig.h"

#define FANOUT 120 /* a page of a sorted build */
#define ROUNDS 7
#define MOST_TRIANGLES 20000000

/* Embree rounds otherwise, and so takes the other side of some edges. */
#define MOST_SHARE_APART 0.002

typedef struct Stage
{
	Triangle *triangles;
	uint32_t triangle_count, side, ray_count;
	Tree tree;
	float eye[3], (*directions)[3];
	RayProbe *rays;
	uint64_t *scratch;
	HitList found;
	DfsResults results;
	uint32_t *nearest;
} Stage;

typedef struct Tracer
{
	const char *name;
	const CpuVariant *variant; /* or a rig; or else Embree */
	Rig rig;
	double seconds;
} Tracer;

static void
ball_make(Stage *stage, uint32_t cells)
{
	static const uint32_t steps[2][3][2] = {{{0, 0}, {1, 0}, {1, 1}}, {{0, 0}, {1, 1}, {0, 1}}};

	stage->triangle_count = 2 * cells * cells;
	for (uint32_t i = 0; i < stage->triangle_count; i++)
		for (size_t corner = 0; corner < 3; corner++)
		{
			uint32_t across = (i / 2 + steps[i % 2][corner][0]) % cells;
			uint32_t down = i / 2 / cells + steps[i % 2][corner][1];
			double u = 2 * M_PI * across / cells, v = M_PI * down / cells;
			double radius = 1 + 0.2 * sin(7 * u) * sin(8 * v) * sin(v);
			double point[] = {sin(v) * cos(u), cos(v), sin(v) * sin(u)};

			for (size_t axis = 0; axis < 3; axis++)
				stage->triangles[i].numbers[3 * corner + axis] =
					fabs(point[axis]) < 1e-9 ? 0 : (float) (radius * point[axis]);
		}
}

static void
mesh_read(Stage *stage, const char *path)
{
	FILE *file = fopen(path, "r");
	char line[1024];

	if (file == NULL)
		err(EXIT_FAILURE, "%s", path);
	for (bool header = true; fgets(line, sizeof(line), file) != NULL; header = false)
	{
		char *at = line, *end;

		if (stage->triangle_count == MOST_TRIANGLES)
			errx(EXIT_FAILURE, "%s has too many triangles", path);
		for (uint32_t i = 0; !header && i < GG_TRIANGLE_ROWS; i++, at = end + (*end == ','))
		{
			stage->triangles[stage->triangle_count].numbers[i] = strtof(at, &end);
			if (end == at)
				errx(EXIT_FAILURE, "%s has a row without nine numbers", path);
		}
		stage->triangle_count += !header;
	}
	fclose(file);
	if (stage->triangle_count == 0)
		errx(EXIT_FAILURE, "%s has no triangles", path);
}

/* From near enough for the mesh to fill much of the picture. */
static void
camera_place(Stage *stage, double angle)
{
	float low[3] = {INFINITY, INFINITY, INFINITY}, high[3] = {-INFINITY, -INFINITY, -INFINITY};
	double back[3] = {cos(angle), 0, sin(angle)}, span = 0;

	for (size_t i = 0; i < (size_t) stage->triangle_count * GG_TRIANGLE_ROWS; i++)
	{
		float at = stage->triangles[i / GG_TRIANGLE_ROWS].numbers[i % GG_TRIANGLE_ROWS];

		low[i % 3] = lesser(at, low[i % 3]);
		high[i % 3] = gg_max(at, high[i % 3]);
	}
	for (int axis = 0; axis < 3; axis++)
		span = hypot(span, high[axis] - low[axis]);
	for (int axis = 0; axis < 3; axis++)
		stage->eye[axis] = (float) ((low[axis] + high[axis]) / 2 + 0.75 * span * back[axis]);
	for (uint32_t i = 0; i < stage->ray_count; i++)
	{
		uint32_t row = i / stage->side;
		double x = 0.7 * ((i % stage->side + 0.5) / stage->side - 0.5);
		double y = 0.7 * ((row + 0.5) / stage->side - 0.5);

		memcpy(
			stage->directions[i],
			(float[]){(float) (x * back[2] - back[0]), (float) y, (float) (-x * back[0] - back[2])},
			sizeof(float[3]));
	}
}

static void
rays_prepare(const Stage *stage, RayProbe *rays)
{
	for (uint32_t i = 0; i < stage->ray_count; i++)
		rays[i] = ray_probe(stage->eye, stage->directions[i], INFINITY);
}

/* The thread's own time, where it does all the work, so that a busy machine counts for less. */
static double
tracer_clock(const Tracer *tracer)
{
	struct timespec now;

	if (tracer->rig.runner != NULL)
		return clock_seconds();
	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return (double) now.tv_sec + (double) now.tv_nsec / 1e9;
}

/* Leaves each ray's triangle in `nearest`, and returns the time. */
static double
tracer_run(Tracer *tracer, Stage *stage)
{
	const GgQuery query = ray_query(1);
	bool on_device = tracer->rig.runner != NULL;
	double seconds;

	if (on_device)
		rays_prepare(stage, (RayProbe *) tracer->rig.probes);
	memset(stage->nearest, 0xff, stage->ray_count * sizeof(uint32_t));
	stage->found.count = 0;
	seconds = tracer_clock(tracer);
	if (on_device)
		rig_run(&tracer->rig, query, stage->ray_count);
	else if (tracer->variant == NULL)
		embree_trace(stage->eye, (const float(*)[3]) stage->directions, stage->ray_count,
					 stage->nearest);
	else
	{
		rays_prepare(stage, stage->rays);
		tree_dfs(&stage->tree, tracer->variant, query, (const GgBox *) stage->rays,
				 stage->ray_count, stage->scratch, stage->results);
	}
	seconds = tracer_clock(tracer) - seconds;
	for (uint32_t i = 0; on_device && i < stage->ray_count; i++)
		candidates_to_hits(&query, tracer->rig.probes, i,
						   (const uint64_t *) tracer->rig.hits + (size_t) i * query.keep,
						   stage->tree.nodes, stage->results);
	for (uint32_t i = 0; i < stage->found.count; i++)
		stage->nearest[stage->found.hits[i].probe] = stage->found.hits[i].block;
	return seconds;
}

static Stage *
stage_create(void)
{
	bool small = getenv("GPUGIST_SMALL") != NULL;
	uint32_t side = small ? 128 : 1024, count = side * side;
	Stage *stage = must_alloc(1, sizeof(Stage));

	*stage = (Stage){
		.triangles = calloc(MOST_TRIANGLES, sizeof(Triangle)),
		.side = side,
		.ray_count = count,
		.directions = must_alloc(count, sizeof(float[3])),
		.rays = must_alloc(count, sizeof(RayProbe)),
		.scratch = must_alloc(count, 3 * sizeof(uint64_t)),
		.found = {must_alloc(count, sizeof(GgHit)), 0, count},
		.results = {&stage->found, must_alloc(count, sizeof(double)),
					must_alloc(count, sizeof(float))},
		.nearest = must_alloc(count, sizeof(uint32_t)),
	};
	if (stage->triangles == NULL)
		err(EXIT_FAILURE, "triangles");
	if (getenv("GPUGIST_MESH") != NULL)
		mesh_read(stage, getenv("GPUGIST_MESH"));
	else
		ball_make(stage, small ? 50 : 224);
	stage->tree = mesh_tree_build(stage->triangles, stage->triangle_count, FANOUT);
	return stage;
}

void
rays_bench(char **devices, int device_count)
{
	static Stage *stage;
	Tracer *tracers = must_alloc(device_count + 4, sizeof(Tracer)), *end = tracers;
	uint32_t *expected;
	double hits = 0;

	stage = stage_create();
	expected = must_alloc(stage->ray_count, sizeof(uint32_t));
	for (const CpuVariant *variant = cpu_variants(); variant->name != NULL; variant++)
		*end++ = (Tracer){variant->name, variant};
	if (embree_build(stage->triangles, stage->triangle_count))
		*end++ = (Tracer){"embree"};
	for (int i = 0; i < device_count; i++)
		*end++ = (Tracer){devices[i], NULL,
						  rig_create(gpu_open(devices[i]), &stage->tree, stage->tree.bytes,
									 stage->ray_count * RAY_PROBE_BOXES, stage->ray_count)};

	/* Round 0 warms up. */
	for (int round = 0; round <= ROUNDS; round++)
	{
		camera_place(stage, 2 * M_PI * round / ROUNDS + 0.1);
		for (Tracer *tracer = tracers; tracer < end; tracer++)
		{
			double seconds = tracer_run(tracer, stage);
			bool is_peer = tracer->variant == NULL && tracer->rig.runner == NULL;
			uint32_t apart = 0;

			tracer->seconds += round > 0 ? seconds : 0;
			if (tracer == tracers)
			{
				memcpy(expected, stage->nearest, stage->ray_count * sizeof(uint32_t));
				hits += round > 0 ? stage->found.count : 0;
			}
			for (uint32_t i = 0; i < stage->ray_count; i++)
				apart += stage->nearest[i] != expected[i];
			if (apart > (is_peer ? MOST_SHARE_APART * stage->ray_count : 0))
				errx(EXIT_FAILURE, "%s found %u other hits than %s", tracer->name, apart,
					 tracers->name);
		}
	}
	printf("route,triangles,rays,hit_percent,ns_per_ray,million_rays_per_second\n");
	for (Tracer *tracer = tracers; tracer < end; tracer++)
	{
		double each = tracer->seconds / ROUNDS / stage->ray_count;

		printf("%s,%u,%u,%.0f,%.2f,%.1f\n", tracer->name, stage->triangle_count, stage->ray_count,
			   100 * hits / ROUNDS / stage->ray_count, each * 1e9, 1e-6 / each);
		if (tracer->rig.runner != NULL)
			rig_free(&tracer->rig);
	}
	free(expected);
	free(tracers);
}
