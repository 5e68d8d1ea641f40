/*
 * Edge indexes against a plain test in long double, at every distance from their edges; and
 * searches for regions against that test, on each CPU variant and on a device.
 */
#include <math.h>

#include "check.h"
#include "engine/edge_index.h"
#include "engine/image.h"
#include "engine/order.h"

#define MOST_RINGS 40

typedef struct Shape
{
	double x, y, size;
	Ring rings[MOST_RINGS];
	Polygon polygon;
	GgEdgeIndex *edges;
} Shape;

/* How far the point is from the limit of any ring, and from the nearest ring that has a say. */
typedef struct Truth
{
	bool passes;
	long double margin, clearance;
} Truth;

static const double origins[] = {0, 0.1, -170, 5e6, 1e-4};
static const double sizes[] = {1, 30, 1e-3, 4e5};

static double
random_between(double low, double high)
{
	return low + (high - low) * random_unit();
}

/* Rings overlap and cross themselves at will, and some vertices lie level with others. */
static void
shape_make(Shape *shape, double origin, double size, uint32_t most_vertices)
{
	uint32_t ring_count = random_below(3) == 0 ? 1 + random_below(MOST_RINGS) : 1 + random_below(3);

	*shape = (Shape){origin, -origin / 2, size,
					 .polygon = {shape->rings, ring_count, sizeof(double[3])}};
	for (uint32_t r = 0; r < ring_count; r++)
	{
		uint32_t count = 3 + random_below(r == 0 ? most_vertices : 40),
				 turns = 1 + (random_below(8) == 0);
		double(*vertices)[3] = must_alloc(count, sizeof(double[3]));
		double radius = r == 0 ? size : size * random_between(0.05, 0.4),
			   way = random_below(2) ? 1 : -1;
		double x = shape->x + (r > 0) * size * random_between(-1, 1);
		double y = shape->y + (r > 0) * size * random_between(-1, 1);

		for (uint32_t i = 0; i < count; i++)
		{
			double angle = way * 2 * M_PI * turns * i / count,
				   out = radius * random_between(0.8, 1);

			vertices[i][0] = x + out * cos(angle);
			vertices[i][1] =
				i > 0 && random_below(8) == 0 ? vertices[i - 1][1] : y + out * sin(angle);
		}
		shape->rings[r] = (Ring){(const char *) vertices, count, r > 0 && random_below(2)};
	}
	shape->edges = must_alloc(edge_index_bytes(&shape->polygon), 1);
	assert_true(edge_index_build(shape->edges, &shape->polygon));
}

static void
shape_free(Shape *shape)
{
	for (uint32_t r = 0; r < shape->polygon.ring_count; r++)
		free((void *) shape->rings[r].vertices);
	free(shape->edges);
}

static const double *
vertex(const Ring *ring, uint32_t number)
{
	return (const double *) ring->vertices + 3 * (size_t) (number % ring->count);
}

static bool
ring_holds(const Ring *ring, long double x, long double y, long double *distance)
{
	int winding = 0;

	*distance = INFINITY;
	for (uint32_t i = 0; i < ring->count; i++)
	{
		long double ax = vertex(ring, i)[0] - x, ay = vertex(ring, i)[1] - y;
		long double bx = vertex(ring, i + 1)[0] - x, by = vertex(ring, i + 1)[1] - y;
		long double dx = bx - ax, dy = by - ay, along = -(ax * dx + ay * dy) / (dx * dx + dy * dy);

		along = along > 1 ? 1 : along > 0 ? along : 0;
		along = (ax + along * dx) * (ax + along * dx) + (ay + along * dy) * (ay + along * dy);
		*distance = along < *distance ? along : *distance;
		if ((ay > 0) != (by > 0) && ax - ay * dx / dy > 0)
			winding += by > 0 ? 1 : -1;
	}
	*distance = sqrtl(*distance);
	return winding != 0;
}

static Truth
shape_test(const Shape *shape, double x, double y, double distance)
{
	Truth truth = {false, INFINITY, INFINITY};
	bool open = false;

	for (uint32_t r = 0; r < shape->polygon.ring_count; r++)
	{
		long double gap;
		bool shuts_out = ring_holds(&shape->rings[r], x, y, &gap) == shape->rings[r].hole;

		truth.margin = fminl(truth.margin, fminl(gap, distance < 0 ? gap : fabsl(gap - distance)));
		truth.passes |= open && !shape->rings[r].hole;
		open |= !shape->rings[r].hole;
		truth.clearance = open && !truth.passes ? fminl(truth.clearance, gap) : truth.clearance;
		truth.passes |= open && shuts_out && gap <= distance;
		open &= !shuts_out;
	}
	truth.passes |= open;
	return truth;
}

/*
 * At the distance from an edge or a vertex, give or take anything from nothing to the whole size.
 */
static void
point_near(const Shape *shape, double distance, double *x, double *y)
{
	const Ring *ring = &shape->rings[random_below(shape->polygon.ring_count)];
	uint32_t number = random_below(ring->count);
	const double *a = vertex(ring, number), *b = vertex(ring, number + 1);
	double along = random_below(4) == 0 ? 0 : random_unit(),
		   length = hypot(b[0] - a[0], b[1] - a[1]);
	double off = ldexp(shape->size * random_between(-1, 1), -(int) random_below(60)) +
				 fmax(distance, 0) * ((int) random_below(3) - 1);

	*x = a[0] + along * (b[0] - a[0]) + off * (b[1] - a[1]) / length;
	*y = a[1] + along * (b[1] - a[1]) - (random_below(4) > 0) * off * (b[0] - a[0]) / length;
}

static GgVerdict
pair_verdict(const GgRegion *pair)
{
	return edge_index_judge(region_edges(pair), pair->window, pair->distance);
}

/*
 * The verdict must be right, with `room` for the rounding of the function that it stands in for.
 * It may be doubtful only within `bound`.
 */
static void
assert_verdict(GgVerdict verdict, Truth truth, double room, double bound)
{
	if (verdict == GG_DOUBTFUL)
		assert_true(truth.margin <= bound);
	else
		assert_true((verdict == GG_CERTAIN) == truth.passes && truth.clearance > room);
}

static void
verdicts_hold_outside_the_bound(void **state)
{
	for (uint32_t round = 0; round < (small_sizes_only() ? 4 : 120); round++)
	{
		Shape shape;

		shape_make(&shape, origins[round % LENGTH(origins)], sizes[round % LENGTH(sizes)],
				   round % 40 == 7 ? 9000 : 300);
		for (uint32_t i = 0; i < 200; i++)
		{
			double distance =
				i % 2 ? NO_DISTANCE : shape.size * random_unit() * random_below(2) / 4;
			double step = ldexp(fabs(shape.x) + shape.size, -52), x, y;
			double span = 4 * shape.size + 1e-7 * fabs(shape.x);
			GgRegion pair;
			Truth truth;

			point_near(&shape, distance, &x, &y);
			truth = shape_test(&shape, x, y, distance);
			refine_probe_make(&pair, shape.edges, x, y, distance);
			/* Well within the distance, it does not matter how near an edge is. */
			assert_verdict(pair_verdict(&pair), truth, distance > 0 ? -1 : step,
						   ldexp(span, -16) + 256 * step);
			assert_verdict(edge_index_judge_float64(shape.edges, x, y, distance), truth,
						   distance > 0 ? -1 : step, ldexp(span, -40) + 256 * step);
		}
		shape_free(&shape);
	}
}

static void
odd_polygons_are_refused(void **state)
{
	static const double corners[][2] = {
		{NAN, 1}, {1, INFINITY}, {1e16, 1}, {1, 1e-13}, {0.5, 1e-200}};
	GgEdgeIndex *edges = must_alloc(16, sizeof(GgEdgeIndex));

	for (size_t i = 0; i <= LENGTH(corners); i++)
	{
		double vertices[4][2] = {{0, 0}, {1, 0}, {1, 1}, {0, 1}};

		if (i < LENGTH(corners))
			memcpy(vertices[2], corners[i], sizeof(corners[i]));
		assert_int_equal(edge_index_build(edges, &(Polygon){&(Ring){(const char *) vertices, 4}, 1,
															sizeof(vertices[0])}),
						 i == LENGTH(corners));
	}
	free(edges);
}

#define SHAPES 6
#define REGIONS (3 * SHAPES)

/*
 * A third each of polygons, polygons with a distance, and circles, over keys that stand for points.
 */
typedef struct Trial
{
	Shape shapes[SHAPES];
	GgRegion regions[REGIONS];
	double distances[REGIONS];
	uint32_t count;
	double (*points)[2];
	bool *visible, *passes;
	uint16_t *masks;
	uint32_t mask_count;
	Tree tree;
} Trial;

static void
leaves_mark_visible(Trial *trial)
{
	trial->masks = must_alloc(trial->count + trial->tree.node_count, sizeof(uint16_t));
	for (uint32_t n = 0; n < trial->tree.node_count; n++)
	{
		GgNode *node = &trial->tree.nodes[n];
		uint32_t flag =
			(uint32_t[]){0, GG_NODE_ALL_VISIBLE, GG_NODE_PARTLY_VISIBLE}[random_below(3)];

		if (!(node->flags & GG_NODE_LEAF))
			continue;
		trial->tree.sources[n].flags = (uint16_t) (node->flags |= flag);
		trial->tree.sources[n].first_child = node->first_child = trial->mask_count;
		for (uint32_t i = 0; i < node->count; i++)
		{
			bool visible = flag == GG_NODE_ALL_VISIBLE || (flag != 0 && random_below(2));

			trial->visible[image_targets(node_image(node), node->count, GG_PLANE_ROWS)[i].block] =
				visible;
			trial->masks[trial->mask_count + i / GG_LANES] |= (uint16_t) (visible << i % GG_LANES);
		}
		trial->mask_count += image_entry_blocks(node->count);
	}
}

static GgBox
box_around(double x, double y, double reach)
{
	return (GgBox){
		nextafterf((float) (x - reach), -INFINITY), nextafterf((float) (y - reach), -INFINITY),
		nextafterf((float) (x + reach), INFINITY), nextafterf((float) (y + reach), INFINITY)};
}

static void
trial_make(Trial *trial, double origin, uint32_t fanout)
{
	uint32_t count = small_sizes_only() ? 150 : 12000;
	GgBox *keys = must_alloc(count, sizeof(GgBox));

	*trial = (Trial){.count = count,
					 .points = must_alloc(count, sizeof(double[2])),
					 .visible = must_alloc(count, 1),
					 .passes = must_alloc(count, REGIONS)};
	for (uint32_t i = 0; i < SHAPES; i++)
		shape_make(&trial->shapes[i], origin + i / 4.0, 1 + i, 40);
	for (uint32_t i = 0; i < count; i++)
	{
		double *point = trial->points[i];

		point[0] = origin + random_between(-8, 8);
		point[1] = -origin / 2 + random_between(-8, 8);
		if (i % 8 == 0)
			point_near(&trial->shapes[i / 8 % SHAPES], 0.5, &point[0], &point[1]);
		keys[i] = box_around(point[0], point[1], 0);
	}
	for (uint32_t r = 0; r < REGIONS; r++)
	{
		const Shape *shape = &trial->shapes[r % SHAPES];
		double distance = trial->distances[r] =
			(double[]){NO_DISTANCE, 0.5, shape->size}[r / SHAPES];

		trial->regions[r].window = box_around(shape->x, shape->y, 20);
		if (r / SHAPES == 2)
			circle_region(&trial->regions[r], shape->x, shape->y, distance);
		else
			polygon_region(&trial->regions[r], shape->edges, distance);
		for (uint32_t i = 0; i < count; i++)
			trial->passes[(size_t) r * count + i] =
				r / SHAPES == 2
					? hypot(trial->points[i][0] - shape->x, trial->points[i][1] - shape->y) <=
						  distance
					: shape_test(shape, trial->points[i][0], trial->points[i][1], distance).passes;
	}
	trial->tree = tree_build(keys, count, fanout, true);
	leaves_mark_visible(trial);
	free(keys);
}

static void
trial_free(Trial *trial)
{
	for (uint32_t i = 0; i < SHAPES; i++)
		shape_free(&trial->shapes[i]);
	tree_free(&trial->tree);
	free(trial->points);
	free(trial->visible);
	free(trial->passes);
	free(trial->masks);
}

/*
 * Every match must be a hit, once, or else be visible and in the pair counts.  Few hits may be left
 * undecided.
 */
static void
assert_outcome(const Trial *trial, const GgPairCounts *pair_counts, const GgHit *hits,
			   uint32_t count)
{
	bool *found = must_alloc(trial->count, REGIONS);
	uint32_t open = 0, matches = 0;

	for (const GgHit *hit = hits; hit < hits + count; hit++)
	{
		size_t pair = (size_t) hit->probe * trial->count + hit->block;

		assert_false(found[pair]);
		found[pair] = true;
		open += !(hit->entry & GG_HIT_DECIDED);
		if (hit->entry & GG_HIT_DECIDED)
			assert_true(trial->passes[pair] && !trial->visible[hit->block]);
	}
	for (uint32_t r = 0; r < REGIONS; r++)
	{
		uint32_t counted = 0;

		for (size_t i = 0, pair = (size_t) r * trial->count; i < trial->count; i++, pair++)
		{
			assert_true(!trial->passes[pair] || found[pair] || trial->visible[i]);
			counted += trial->passes[pair] && !found[pair];
			matches += trial->passes[pair];
		}
		assert_int_equal(pair_counts[r].matches, counted);
	}
	assert_true(open < matches / 4);
	free(found);
}

static const GgQuery regions_query = {GG_OVERLAPS, GG_EXACT | GG_REGIONS};

/* With `step`, the traversal suspends whenever it has found about so many hits. */
static void
cpu_check(const Trial *trial, const CpuVariant *variant, uint32_t step)
{
	static Bfs bfs;
	GgPairCounts pair_counts[REGIONS] = {0};
	uint32_t ids[REGIONS], room = trial->count * REGIONS + step, suspensions = 0;
	HitList found = {must_alloc(room, sizeof(GgHit)), 0, step > 0 ? step : room};
	TraversalStatus status;

	for (uint32_t i = 0; i < REGIONS; i++)
		ids[i] = i;
	bfs_start(&bfs, variant, regions_query, (const GgBox *) trial->regions, ids, REGIONS,
			  (FusedCounters){pair_counts, trial->masks, true});
	bfs.suspends = step > 0;
	while ((status = bfs_advance(&bfs, trial->tree.nodes, &found)) != TRAVERSAL_DONE)
	{
		assert_int_not_equal(status, TRAVERSAL_FULL);
		suspensions += status == TRAVERSAL_SUSPENDED;
		found.room = status == TRAVERSAL_SUSPENDED ? found.count + step : found.room;
	}
	assert_true(step == 0 || suspensions >= found.count / step);
	assert_outcome(trial, pair_counts, found.hits, found.count);
	free(found.hits);
}

static int
hit_compare(const void *a, const void *b)
{
	return memcmp(a, b, sizeof(GgHit));
}

/*
 * Circles whose matches are not counted take the plain loop, which must decide just what the fused
 * one does.
 */
static void
circles_check(Trial *trial, const CpuVariant *variant)
{
	static Bfs bfs;
	GgPairCounts pair_counts[REGIONS] = {0};
	uint32_t ids[SHAPES], room = trial->count * SHAPES;
	HitList found[2];

	for (uint32_t i = 0; i < SHAPES; i++)
		ids[i] = 2 * SHAPES + i;
	for (uint32_t i = 0; i < trial->tree.node_count; i++)
		trial->tree.nodes[i].flags &= ~(GG_NODE_ALL_VISIBLE | GG_NODE_PARTLY_VISIBLE);
	for (int fuses = 0; fuses < 2; fuses++)
	{
		found[fuses] = (HitList){must_alloc(room, sizeof(GgHit)), 0, room};
		bfs_start(&bfs, variant, regions_query, (const GgBox *) trial->regions, ids, SHAPES,
				  (FusedCounters){pair_counts, NULL, fuses});
		assert_int_equal(bfs.loop == variant->bfs[LOOP_FUSED], fuses);
		for (TraversalStatus status = TRAVERSAL_PAUSED; status != TRAVERSAL_DONE;)
			assert_int_not_equal(status = bfs_advance(&bfs, trial->tree.nodes, &found[fuses]),
								 TRAVERSAL_FULL);
		qsort(found[fuses].hits, found[fuses].count, sizeof(GgHit), hit_compare);
	}
	assert_true(found[0].count > 0);
	assert_int_equal(found[0].count, found[1].count);
	assert_memory_equal(found[0].hits, found[1].hits, found[0].count * sizeof(GgHit));
	free(found[0].hits);
	free(found[1].hits);
}

/* Lays the probes out as a backend does, and returns the bytes that follow them. */
static size_t
regions_send(const Trial *trial, const GgRegion *regions, uint32_t count, char *to)
{
	size_t end = regions_bytes(count) + (trial->mask_count / 32 + 1) * (size_t) GG_ROW_BYTES;

	memcpy(to, regions, count * sizeof(GgRegion));
	memcpy(to + regions_bytes(count), trial->masks, trial->mask_count * sizeof(uint16_t));
	for (const Shape *shape = trial->shapes; shape < trial->shapes + SHAPES; shape++)
	{
		for (uint32_t i = 0; i < count; i++)
			if (region_edges(&regions[i]) == shape->edges)
				((GgRegion *) to)[i].edges = end;
		memcpy(to + end, shape->edges, shape->edges->attachment.bytes);
		end += shape->edges->attachment.bytes;
	}
	return end - regions_bytes(count);
}

static void
device_check(const Trial *trial, uint64_t capacity)
{
	uint32_t hit_room = trial->count * REGIONS;
	Rig rig = rig_create(test_gpu(), &trial->tree, capacity, 1 << 16, hit_room + REGIONS);
	GgRegion *pairs = must_alloc(trial->count, sizeof(GgRegion));
	uint32_t passing = 0;
	Reply reply;

	rig.request.hit_room = hit_room;
	rig.request.extra_bytes = regions_send(trial, trial->regions, REGIONS, (char *) rig.probes);
	reply = rig_run(&rig, regions_query, REGIONS);
	assert_int_equal(reply.status, REPLY_DONE);
	assert_outcome(trial, (GgPairCounts *) rig.hits, rig.hits + REGIONS / 2, reply.count);

	for (uint32_t i = 0; i < trial->count; i++)
	{
		refine_probe_make(&pairs[i], trial->shapes[i / 8 % SHAPES].edges, trial->points[i][0],
						  trial->points[i][1], i % 3 == 0 ? 0.5 : NO_DISTANCE);
		passing += pair_verdict(&pairs[i]) != GG_MISS;
	}

	/* Refinement needs no tree, even on a runner that has never seen one.  A search does. */
	rig_free(&rig);
	rig = rig_create(test_gpu(), &trial->tree, capacity, 1 << 16, hit_room);
	rig.request.query = regions_query;
	assert_true(request_is_valid(&rig.request, rig.exchange));
	rig.request.node_count = rig.request.levels = 0;
	assert_false(request_is_valid(&rig.request, rig.exchange));
	rig.request.extra_bytes = regions_send(trial, pairs, trial->count, (char *) rig.probes);
	reply = rig_run(&rig, (GgQuery){.flags = GG_REFINE}, trial->count);
	assert_true(request_is_valid(&rig.request, rig.exchange));
	assert_int_equal(reply.status, REPLY_DONE);
	assert_int_equal(reply.count, passing);
	for (const GgHit *hit = rig.hits; hit < rig.hits + reply.count; hit++)
		assert_int_equal(pair_verdict(&pairs[hit->probe]),
						 (hit->entry & GG_HIT_DECIDED) ? GG_CERTAIN : GG_DOUBTFUL);

	rig.request.hit_room = passing - 1;
	assert_int_equal(rig_run(&rig, (GgQuery){.flags = GG_REFINE}, trial->count).status, REPLY_FULL);
	rig_free(&rig);
	free(pairs);
}

static void
searches_find_and_count_every_match(void **state)
{
	static const uint32_t fanouts[] = {20, 300, 5};

	for (uint32_t round = 0; round < (small_sizes_only() ? 1 : LENGTH(fanouts)); round++)
	{
		Trial *trial = must_alloc(1, sizeof(Trial));

		trial_make(trial, origins[round], fanouts[round]);
		for (const CpuVariant *variant = cpu_variants(); variant->name != NULL; variant++)
		{
			cpu_check(trial, variant, 0);
			cpu_check(trial, variant, 500);
		}
		device_check(trial, round == 1 ? 1 << 16 : 1 << 24);
		for (const CpuVariant *variant = cpu_variants(); variant->name != NULL; variant++)
			circles_check(trial, variant);
		trial_free(trial);
		free(trial);
	}
}

RUN_TESTS(cmocka_unit_test(verdicts_hold_outside_the_bound),
		  cmocka_unit_test(odd_polygons_are_refused),
		  cmocka_unit_test(searches_find_and_count_every_match))
