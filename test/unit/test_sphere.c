/* Every vector unit projects a shape's vertices exactly as a point is projected. */
#include "check.h"
#include "engine/cpu.h"
#include "engine/normals.h"

#define VERTICES ((size_t) 3 * NORMAL_LANES)

static const float whole_globe[] = {-1, 1, -1, 1, -1, 1};
static double degrees[VERTICES][2], xy[VERTICES * 5];
static Projection projection;

static void
degrees_scatter(void)
{
	double longitude = 320 * random_unit() - 160, latitude = 140 * random_unit() - 70;

	for (size_t i = 0; i < VERTICES; i++)
	{
		degrees[i][0] = longitude + 40 * random_unit() - 20;
		degrees[i][1] = latitude + 40 * random_unit() - 20;
	}
}

static double
project(const CpuVariant *variant, const float *limits)
{
	memcpy(xy, degrees, sizeof(degrees));
	return variant->vertices_project(xy, VERTICES, limits, &projection);
}

static void
vertices_land_where_points_do(void **state)
{
	for (int round = 0; round < 200; round++)
	{
		degrees_scatter();
		for (const CpuVariant *variant = cpu_variants(); variant->name != NULL; variant++)
		{
			double found = project(variant, whole_globe), least = 1, point[2];

			for (size_t i = 0; i < VERTICES; i++)
			{
				least = fmin(least, normal_project(&projection,
												   normal_at(degrees[i][0], degrees[i][1]), point));
				assert_memory_equal(point, xy + 2 * i, sizeof(point));
			}
			assert_true(found == least && least > 0.8);
		}
	}
}

static void
a_vertex_out_of_range_or_beyond_the_limits_is_refused_in_any_lane(void **state)
{
	const float northern_half[] = {-1, 1, -1, 1, 0, 1};
	const double refused[][2] = {{181, 5}, {5, 91}, {NAN, 5}, {5, INFINITY}, {5, -1}};

	for (const CpuVariant *variant = cpu_variants(); variant->name != NULL; variant++)
		for (size_t i = 0; i < VERTICES * LENGTH(refused); i++)
		{
			for (size_t vertex = 0; vertex < VERTICES; vertex++)
				degrees[vertex][0] = degrees[vertex][1] = 1 + 10 * random_unit();
			assert_true(project(variant, northern_half) > 0);
			memcpy(degrees[i % VERTICES], refused[i / VERTICES], sizeof(*refused));
			assert_true(project(variant, northern_half) < 0);
		}
}

RUN_TESTS(cmocka_unit_test(vertices_land_where_points_do),
		  cmocka_unit_test(a_vertex_out_of_range_or_beyond_the_limits_is_refused_in_any_lane))
