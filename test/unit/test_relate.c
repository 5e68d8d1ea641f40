/* Tests and distances between packed geometries, on a device against the CPU. */
#include <math.h>

#include "check.h"
#include "engine/geometry.h"

#define MOST_VERTICES 3300 /* enough for three levels of nodes */
#define MANY_STEPS (1 << 16)

typedef struct Trial
{
	GgGeometry **geometries;
	uint32_t geometry_count, pair_count;
	GgRelateProbe *probes;
	Tree tree;
	Rig rig;
} Trial;

/* Goes round a centre.  Few vertices lie on a lattice, so that geometries share them. */
static void
path_make(double (*vertices)[2], uint32_t count, double x, double y, double radius)
{
	for (uint32_t i = 0; i < count; i++)
	{
		double angle = 2 * M_PI * i / count, out = radius * (1 + 0.1 * sin(angle * 9));

		vertices[i][0] = x + out * cos(angle);
		vertices[i][1] = y + out * sin(angle);
		for (int axis = 0; axis < 2 && count < 9; axis++)
			vertices[i][axis] = round(vertices[i][axis]) / 10;
		for (int axis = 0; axis < 2 && count >= 9; axis++)
			vertices[i][axis] /= 10;
	}
}

/* Makes points, one or two lines, or a polygon that may have a hole. */
static GgGeometry *
geometry_make(uint32_t dimension, uint32_t count)
{
	static double vertices[2][MOST_VERTICES][2];
	static Ring rings[MOST_VERTICES];
	double x = 20 + random_below(12), y = 20 + random_below(12), radius = 4 + random_below(3) * 2;
	Geometry geometry = {{rings, 1 + (count >= 9 && random_below(2)), sizeof(double[2])},
						 dimension};
	GgGeometry *packed;

	for (uint32_t r = 0; r < 2; r++)
	{
		path_make(vertices[r], count, x, y, radius / (1 + r));
		rings[r] = (Ring){(const char *) vertices[r], count, r > 0 && dimension == GG_AREAS};
	}
	if (dimension == GG_POINTS)
	{
		geometry.paths.ring_count = count;
		for (uint32_t i = 0; i < count; i++)
			rings[i] = (Ring){(const char *) vertices[0][i], 1};
	}
	packed = must_alloc(geometry_bytes(&geometry), 1);
	assert_true(geometry_pack(packed, &geometry));
	for (uint32_t first = 0; dimension == GG_AREAS && first < packed->block_count;
		 first += BLOCKS_A_CHECK)
		assert_true(geometry_check(packed, first));
	return packed;
}

/* Pairs every geometry with every other, and lays them out after the probes as a backend does. */
static int
trial_make(void **state)
{
	static const uint32_t sizes[] = {3, 4, 8, 30, 300, 4, MOST_VERTICES};
	uint32_t count = small_sizes_only() ? 21 : 84;
	Trial *trial = *state = must_alloc(1, sizeof(Trial));

	*trial = (Trial){must_alloc(count, sizeof(GgGeometry *)), count, count * count,
					 must_alloc(count * count, sizeof(GgRelateProbe)),
					 tree_build(&(GgBox){0, 0, 1, 1}, 1, 20, true)};
	for (uint32_t i = 0; i < count; i++)
		trial->geometries[i] = geometry_make(i % 3, sizes[i / 3 % LENGTH(sizes)]);
	trial->rig = rig_create(test_gpu(), &trial->tree, 1 << 20, 1 << 19, trial->pair_count);
	trial->rig.request.node_count = trial->rig.request.levels = 0;
	return 0;
}

static int
trial_free(void **state)
{
	Trial *trial = *state;

	rig_free(&trial->rig);
	tree_free(&trial->tree);
	for (uint32_t i = 0; i < trial->geometry_count; i++)
		free(trial->geometries[i]);
	free(trial->geometries);
	free(trial->probes);
	free(trial);
	return 0;
}

/* Runs a probe for each pair on the device.  Some pairs get too few steps to finish. */
static Reply
pairs_run(Trial *trial, GgRelateProbe probe, uint32_t flags)
{
	GgRelateProbe *sent = (GgRelateProbe *) trial->rig.probes;
	uint32_t count = trial->geometry_count;
	size_t end = regions_bytes(trial->pair_count);
	Reply reply;

	for (uint32_t i = 0; i < trial->pair_count; i++)
	{
		probe.steps = i % 7 == 0 ? (int32_t) random_below(20) : MANY_STEPS;
		sent[i] = trial->probes[i] = probe;
	}
	for (uint32_t g = 0; g < count; g++)
	{
		const GgGeometry *geometry = trial->geometries[g];

		for (uint32_t other = 0; other < count; other++)
		{
			sent[g * count + other].geometries[0] = sent[other * count + g].geometries[1] = end;
			trial->probes[g * count + other].geometries[0] =
				trial->probes[other * count + g].geometries[1] = (uintptr_t) geometry;
		}
		assert_true(end + geometry->attachment.bytes <= trial->rig.request.hits_at);
		memcpy((char *) sent + end, geometry, geometry->attachment.bytes);
		end += geometry->attachment.bytes;
	}
	trial->rig.request.extra_bytes = end - regions_bytes(trial->pair_count);
	reply = rig_run(&trial->rig, (GgQuery){.flags = GG_REFINE | flags}, trial->pair_count);
	assert_int_equal(reply.status, REPLY_DONE);
	return reply;
}

/* A device may round otherwise than the CPU, so one of them may doubt where the other decides. */
static void
verdicts_check(Trial *trial, uint64_t passes, GgBracket distance)
{
	Reply reply = pairs_run(trial, (GgRelateProbe){passes, ~passes, distance}, GG_RELATE);
	GgVerdict *verdicts = must_alloc(trial->pair_count, sizeof(GgVerdict));
	uint32_t certain = 0, misses = 0;

	for (uint32_t i = 0; i < trial->pair_count; i++)
		verdicts[i] = GG_MISS;
	for (const GgHit *hit = trial->rig.hits; hit < trial->rig.hits + reply.count; hit++)
	{
		assert_true(hit->probe < trial->pair_count && verdicts[hit->probe] == GG_MISS);
		verdicts[hit->probe] = (hit->entry & GG_HIT_DECIDED) ? GG_CERTAIN : GG_DOUBTFUL;
	}
	for (uint32_t i = 0; i < trial->pair_count; i++)
	{
		GgVerdict expected = geometries_relate(&trial->probes[i]);

		if (expected == GG_DOUBTFUL || verdicts[i] == GG_DOUBTFUL)
			continue;
		assert_int_equal(verdicts[i], expected);
		certain += expected == GG_CERTAIN;
		misses += expected == GG_MISS;
	}
	assert_true(certain > 0 && misses > 0 && certain + misses > trial->pair_count / 4 * 3);
	free(verdicts);
}

static void
verdicts_are_those_of_the_cpu(void **state)
{
	const GgBracket none = {NO_DISTANCE, NO_DISTANCE};
	const uint64_t meet = cases_with(GG_MEET);

	verdicts_check(*state, meet, none);
	verdicts_check(*state, meet & ~cases_with(GG_SECOND_OUT), none);
	verdicts_check(*state, cases_with(GG_INTERIORS_MEET | GG_FIRST_OUT | GG_SECOND_OUT), none);
	verdicts_check(*state, meet, (GgBracket){0.037f, 0.037f});
}

static void
bounds_are_those_of_the_cpu(void **state)
{
	const uint64_t meet = cases_with(GG_MEET);
	Trial *trial = *state;
	Reply reply =
		pairs_run(trial, (GgRelateProbe){meet, ~meet, {NO_DISTANCE, NO_DISTANCE}}, GG_MEASURE);
	uint32_t tight = 0;

	assert_int_equal(reply.count, trial->pair_count);
	for (const GgHit *hit = trial->rig.hits; hit < trial->rig.hits + reply.count; hit++)
	{
		GgBracket got = hit_bounds(*hit), expected = geometries_measure(&trial->probes[hit->probe]);

		assert_true(got.least <= expected.most && expected.least <= got.most);
		tight += got.least > 0 && got.most - got.least < 1e-4f;
	}
	assert_true(tight > trial->pair_count / 10);
}

RUN_TESTS(cmocka_unit_test_setup_teardown(verdicts_are_those_of_the_cpu, trial_make, trial_free),
		  cmocka_unit_test_setup_teardown(bounds_are_those_of_the_cpu, trial_make, trial_free))
