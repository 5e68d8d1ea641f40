/* The ray test's arithmetic; and rays through a tree against brute force, on every processor. */
#include <math.h>

#ifdef __x86_64__
#include <xmmintrin.h>
#define FLUSHING_MODES 0x8040u
#endif

#include "check.h"
#include "support/mesh.h"

#define NEAREST 3

/* Of a size between 2^least and 2^most, as the tests' inputs may be. */
static float
number_draw(int least, int most)
{
	float number =
		(float) ldexp(2 * random_unit() - 1, least + (int) random_below(most - least + 1));

	return fabsf(number) < GG_LEAST_COORDINATE || random_below(8) == 0 ? 0 : number;
}

static float
grid_draw(uint32_t reach)
{
	return (float) random_below(2 * reach + 1) - (float) reach;
}

static void
quotients_are_within_a_step(void **state)
{
	for (int i = 0; i < 100000; i++)
	{
		float over = number_draw(-20, 20), under = number_draw(-20, 20);

		if (under != 0 && fabsf(over / under) > 0x1p-59f)
			assert_true(fabs(portable_quotient(over, under) * (double) under / over - 1) < 0x1p-23);
	}
	assert_true(portable_quotient(-21, 7) == -3 && portable_quotient(0, 7) == 0);
}

/* Both products round to the same float, or to none. */
static void
edges_have_their_exact_sign(void **state)
{
	uint32_t close_calls = 0;

	for (int i = 0; i < 100000; i++)
	{
		float scale = i % 2 ? 1 : 0x1p-70f, ratio = 1 + (float) random_below(3) / 3;
		GgPoint from = {number_draw(-9, 9) * scale, number_draw(-9, 9) * scale};
		GgPoint to = {from.x * ratio, from.y * ratio};
		double exact = (double) from.x * to.y - (double) from.y * to.x;
		float weight = edge_weight(from, to);

		assert_int_equal((weight > 0) - (weight < 0), (exact > 0) - (exact < 0));
		close_calls += edge_value(from, to) == 0 && exact != 0;
	}
	assert_true(close_calls > 10000);
}

static __attribute__((noinline)) float
distance_flushing(bool flushing, const GgRay *ray, const Triangle *triangle)
{
	volatile float distance;

#ifdef __x86_64__
	_mm_setcsr(_mm_getcsr() | (flushing ? FLUSHING_MODES : 0));
#endif
	__asm__ volatile("" ::: "memory");
	distance = ray_may_hit(*ray, triangle->numbers, 1) ? ray_distance(*ray, triangle->numbers, 1)
													   : GG_MISSED;
#ifdef __x86_64__
	_mm_setcsr(_mm_getcsr() & ~FLUSHING_MODES);
#endif
	return distance;
}

/* What the corners alone say, whatever the box and the distance. */
static bool
ray_lies_within(GgRay ray, const Triangle *triangle)
{
	GgPoint at[3];
	int sides = 0;

	for (size_t i = 0; i < 3; i++)
		at[i] = ray_shear(ray, ray_corner(ray, triangle->numbers + 3 * i, 1));
	for (size_t i = 0; i < 3; i++)
	{
		double side = (double) at[i].x * at[(i + 1) % 3].y - (double) at[i].y * at[(i + 1) % 3].x;

		sides |= (side > 0) | (side < 0) << 1 | (at[i].z * ray.pace.z <= 0) << 2;
	}
	return sides == 1 || sides == 2;
}

/* Rays aim at a corner, where a box is most likely to be missed. */
static void
hits_survive_boxes_and_flushing_at_any_scale(void **state)
{
	uint32_t hits = 0;

	for (int i = 0; i < (small_sizes_only() ? 20000 : 1000000); i++)
	{
		int least = -42 + (int) random_below(70), most = i % 3 ? least + 3 : 32;
		float origin[3], direction[3], box[6], distance;
		Triangle triangle;
		GgRay ray;

		for (uint32_t at = 0; at < GG_TRIANGLE_ROWS; at++)
			triangle.numbers[at] = number_draw(least, most);
		for (int axis = 0; axis < 3; axis++)
		{
			const float *at = triangle.numbers + axis;

			origin[axis] = number_draw(least, most);
			direction[axis] = at[0] - origin[axis];
			direction[axis] = fabsf(direction[axis]) < GG_LEAST_COORDINATE ? 0 : direction[axis];
			box[axis] = extreme(false, at[0], at[3], at[6]);
			box[axis + 3] = extreme(true, at[0], at[3], at[6]);
		}
		if (direction[0] == 0 && direction[1] == 0 && direction[2] == 0)
			continue;
		ray = ray_prepare(origin, direction, INFINITY);
		distance = ray_distance(ray, triangle.numbers, 1);
		assert_int_equal(gg_float_bits(distance_flushing(true, &ray, &triangle)),
						 gg_float_bits(distance));
		assert_true(ray_box_distance(ray, box, 1) <= distance);
		assert_true(!ray_lies_within(ray, &triangle) || ray_box_distance(ray, box, 1) < GG_MISSED);
		hits += distance < GG_MISSED;
	}
	assert_true(hits > 1000);
}

typedef struct Trial
{
	uint32_t triangle_count, ray_count;
	Triangle *triangles;
	RayProbe *rays;
	Tree tree;
} Trial;

/* On a grid, so that there are ties, triangles with no area, and rays along edges and axes. */
static Trial
trial_create(uint32_t triangle_count, uint32_t ray_count, uint32_t fanout)
{
	Trial trial = {triangle_count, ray_count, must_alloc(triangle_count, sizeof(Triangle)),
				   must_alloc(ray_count, sizeof(RayProbe))};
	uint32_t reach = (uint32_t) cbrt(triangle_count) / 2;

	for (uint32_t i = 0; i < triangle_count; i++)
		for (uint32_t at = 0; at < GG_TRIANGLE_ROWS; at++)
			trial.triangles[i].numbers[at] =
				at < 3 ? grid_draw(reach) : trial.triangles[i].numbers[at % 3] + grid_draw(1);
	for (uint32_t i = 0; i < ray_count; i++)
	{
		float rough = i % 2 ? (float) random_unit() : 0;
		float direction[] = {grid_draw(2) + rough, grid_draw(2), grid_draw(2)};
		float origin[] = {grid_draw(reach), grid_draw(reach) + rough, grid_draw(reach)};

		/* Half of them fan out from a point, or are parallel, and so go in ray packets. */
		if (i % 4 < 2)
		{
			float x = grid_draw(4) / 8, y = grid_draw(4) / 8, fan = (float) (i % 4) / 4;

			memcpy(direction, (float[]){fan * x, fan * y + 0.5f, 4 * fan - 2 * (fan == 0)},
				   sizeof(direction));
			memcpy(origin, (float[]){fan == 0 ? x + 2 : -2, fan == 0 ? y : 0, 0}, sizeof(origin));
		}
		direction[i % 3] += direction[0] == 0 && direction[1] == 0 && direction[2] == 0;
		trial.rays[i] = ray_probe(origin, direction, i % 5 ? INFINITY : 2);
	}
	trial.tree = mesh_tree_build(trial.triangles, triangle_count, fanout);
	return trial;
}

/*
 * A BFS must have every hit.  A DFS must have all that lie before its distance bound, and that
 * bound must not be too near.
 */
static void
answer_check(const Trial *trial, GgQuery query, DfsResults results)
{
	uint8_t *given = must_alloc(trial->ray_count, trial->triangle_count);
	uint32_t *counts = must_alloc(trial->ray_count, sizeof(uint32_t));
	float *farthest = must_alloc(trial->ray_count, sizeof(float));

	assert_true(results.found->count > trial->ray_count / 4 || trial->triangle_count == 1);
	for (uint32_t i = 0; i < results.found->count; i++)
	{
		GgHit hit = results.found->hits[i];
		float distance =
			ray_distance(trial->rays[hit.probe].ray, trial->triangles[hit.block].numbers, 1);

		assert_true(distance < GG_MISSED && !(hit.entry & GG_HIT_DOUBTFUL));
		assert_int_equal(given[(size_t) hit.probe * trial->triangle_count + hit.block]++, 0);
		counts[hit.probe]++;
		farthest[hit.probe] = gg_bits_float(gg_float_bits(distance) & ~GG_RANK_LANE);
		assert_true(!(query.flags & GG_ORDERED) || results.distances[i] == farthest[hit.probe]);
	}
	for (uint32_t ray = 0; ray < trial->ray_count; ray++)
	{
		float bound = query.keep == 0 ? INFINITY : results.bounds[ray];
		bool tied = false;

		for (uint32_t i = 0; i < trial->triangle_count; i++)
			if (!given[(size_t) ray * trial->triangle_count + i])
			{
				float distance = ray_distance(trial->rays[ray].ray, trial->triangles[i].numbers, 1);

				assert_true(distance >= bound);
				tied |= (gg_float_bits(distance) & ~GG_RANK_LANE) == gg_float_bits(farthest[ray]);
			}
		assert_true(isinf(bound) || counts[ray] == query_hits(&query));
		if (query.flags & GG_ORDERED)
			assert_true(tied ? bound == farthest[ray] : bound > farthest[ray]);
	}
	free(given);
	free(counts);
	free(farthest);
}

static void
trial_run(Trial trial, uint64_t capacity)
{
	GgQuery queries[] = {ray_query(0), ray_query(1), ray_query(NEAREST), ray_query(0)};
	const GgBox *probes = (const GgBox *) trial.rays;
	uint32_t room = 200 * trial.ray_count;
	HitList found = {must_alloc(room, sizeof(GgHit)), 0, room};
	DfsResults results = {&found, must_alloc(room, sizeof(double)),
						  must_alloc(trial.ray_count, sizeof(float))};
	uint64_t *scratch = must_alloc(trial.ray_count, 3 * sizeof(uint64_t));
	Rig rig =
		rig_create(test_gpu(), &trial.tree, capacity, trial.ray_count * RAY_PROBE_BOXES, room);

	queries[3].keep = 2;
	memcpy(rig.probes, probes, trial.ray_count * sizeof(RayProbe));
	for (const GgQuery *query = queries; query < queries + LENGTH(queries); query++)
	{
		Reply reply = rig_run(&rig, *query, trial.ray_count);

		assert_int_equal(reply.status, REPLY_DONE);
		assert_true((reply.after.evictions > 0) == (capacity < trial.tree.bytes));
		found.count = reply.count;
		memcpy(found.hits, rig.hits, reply.count * sizeof(GgHit));
		for (uint32_t i = 0; query->keep > 0 && i < trial.ray_count; i++)
			candidates_to_hits(query, probes, i,
							   (const uint64_t *) rig.hits + (size_t) i * query->keep,
							   trial.tree.nodes, results);
		answer_check(&trial, *query, results);
		for (const CpuVariant *variant = cpu_variants(); variant->name != NULL; variant++)
		{
			assert_int_equal(query->keep == 0 ? tree_search(&trial.tree, variant, *query, probes,
															trial.ray_count, scratch, &found)
											  : tree_dfs(&trial.tree, variant, *query, probes,
														 trial.ray_count, scratch, results),
							 TRAVERSAL_DONE);
			answer_check(&trial, *query, results);
		}
	}
	rig_free(&rig);
	tree_free(&trial.tree);
	free(trial.triangles);
	free(trial.rays);
	free(found.hits);
	free(results.distances);
	free(results.bounds);
	free(scratch);
}

static void
rays_find_what_brute_force_does(void **state)
{
	trial_run(trial_create(1, 4, 20), 1 << 20);
	trial_run(small_sizes_only() ? trial_create(90, 8, 20) : trial_create(3000, 500, 300), 1 << 24);
}

static void
rays_wait_for_pages_that_do_not_fit(void **state)
{
	if (!small_sizes_only())
		trial_run(trial_create(6000, 100, 12), 1 << 17);
}

RUN_TESTS(cmocka_unit_test(quotients_are_within_a_step),
		  cmocka_unit_test(edges_have_their_exact_sign),
		  cmocka_unit_test(hits_survive_boxes_and_flushing_at_any_scale),
		  cmocka_unit_test(rays_find_what_brute_force_does),
		  cmocka_unit_test(rays_wait_for_pages_that_do_not_fit))
