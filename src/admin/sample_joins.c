#include "postgres.h"

#include <math.h>

#include "common/pg_prng.h"
#include "miscadmin.h"
#include "storage/ipc.h"
#include "utils/timestamp.h"

#include "admin/sample_joins.h"
#include "common/memory.h"
#include "device/link.h"
#include "dispatch/join_job.h"
#include "engine/clock.h"
#include "engine/packed_tree.h"
#include "scheduler/sweep.h"

#define NAME "calibration_join"
#define SEGMENTS 16
#define SEGMENT_ROWS (1u << 17)
#define FEWEST_PROBES 128
#define PROBE_GROWTH 2
#define GROUPS 64
#define COPIES 64

/* Trees of two depths, with few hits or many, separate the prices of a probe, a step and a hit. */
typedef struct SampleTree
{
	uint32 rows;
	double hits;
} SampleTree;

static const SampleTree sample_trees[] = {{200, 0.1}, {50000, 1}, {200, 4}};

#define TREES lengthof(sample_trees)

/* Each counts points, and sums a column of theirs, in groups by that column. */
struct SampleJoins
{
	ImageHolder *holder;
	pg_prng_state random;
	uint32 image_count;
	HeldImage images[SEGMENTS][GG_LINKS], trees[TREES];
	const HeldImage *segment_images[SEGMENTS];
	GgJoin *join;
};

/* The time is the version, so that no device has the image from an earlier calibration. */
static HeldImage
image_store(SampleJoins *joins, const void *data, Size bytes)
{
	char *name = psprintf("%s %u", NAME, joins->image_count++);

	return holder_store(joins->holder,
						(ImageName){name, strlen(name), (uint64) GetCurrentTimestamp()}, data,
						bytes);
}

/* Returns squares whose lower corners are scattered over the unit square. */
static GgKeyRow *
squares_scatter(SampleJoins *joins, uint32 count, float side)
{
	GgKeyRow *keys = palloc(count * sizeof(GgKeyRow));

	for (uint32 i = 0; i < count; i++)
	{
		float x = (float) pg_prng_double(&joins->random),
			  y = (float) pg_prng_double(&joins->random);

		keys[i] = key_of_box(GG_KEY_BOX, (GgBox){x, y, x + side, y + side}, i);
	}
	return keys;
}

static HeldImage
tree_make(SampleJoins *joins, SampleTree sample)
{
	GgPackedTree *tree = batch_array(packed_tree_bytes(sample.rows));

	packed_tree_build(tree,
					  squares_scatter(joins, sample.rows, (float) sqrt(sample.hits / sample.rows)),
					  sample.rows, 0, batch_array(packed_tree_scratch_bytes(sample.rows)), NULL);
	return image_store(joins, tree, packed_tree_bytes(sample.rows));
}

/* All probe segments have the same rows, but each has its own images for a device to page in. */
static void
segments_make(SampleJoins *joins)
{
	Size key_bytes = sizeof(GgKeyImage) + SEGMENT_ROWS * sizeof(GgKeyRow);
	GgKeyImage *keys = batch_array(key_bytes);
	int32 *values = palloc(SEGMENT_ROWS * sizeof(int32));
	GgSegment *segments = (GgSegment *) (joins->join + 1);

	*keys = (GgKeyImage){.kinds = 1u << GG_KEY_BOX};
	keys_order((GgKeyRow *) (keys + 1), squares_scatter(joins, SEGMENT_ROWS, 0), SEGMENT_ROWS,
			   palloc(SEGMENT_ROWS * sizeof(uint64[2])));
	for (uint32 row = 0; row < SEGMENT_ROWS; row++)
		values[row] = (int32) (row % GROUPS);
	for (uint32 i = 0; i < SEGMENTS; i++)
	{
		HeldImage *images = joins->images[i];

		CHECK_FOR_INTERRUPTS();
		images[GG_LINK_KEYS] = image_store(joins, keys, key_bytes);
		images[GG_LINK_INPUTS] = image_store(joins, values, SEGMENT_ROWS * sizeof(int32));
		joins->segment_images[i] = images;
		segments[i] = (GgSegment){i * SEGMENT_ROWS, SEGMENT_ROWS};
		for (int link = 0; link < GG_LINKS; link++)
			segments[i].links[link] = (uintptr_t) images[link].data;
	}
}

SampleJoins *
sample_joins_create(void)
{
	SampleJoins *joins = palloc0(sizeof(SampleJoins));

	joins->holder = holder_create();
	pg_prng_seed(&joins->random, 1);
	joins->join = batch_array(sizeof(GgJoin) + SEGMENTS * sizeof(GgSegment));
	*joins->join = (GgJoin){
		.test = GG_TEST_BOXES,
		.flags = GG_JOIN_FOLDS,
		.relation = GG_OVERLAPS,
		.operator_flags = GG_EXACT,
		.distance = -1,
		.scan_filter = GG_PASSES,
		.pair_filter = GG_PASSES,
		.group_key_count = 1,
		.fold_count = 2,
		.slot_count = GROUPS,
		.slot_words = GG_COUNT_WORDS + GG_SUM_WORDS,
		.copies = COPIES,
		.input_kinds = {GG_INPUT_NARROW},
		.group_keys = {{.stride = 1}},
		.folds = {{GG_FOLD_COUNT, GG_NO_INPUT, .filter = GG_PASSES},
				  {GG_FOLD_SUM, .filter = GG_PASSES, .word = GG_COUNT_WORDS}},
	};
	for (Size i = 0; i < TREES; i++)
		joins->trees[i] = tree_make(joins, sample_trees[i]);
	segments_make(joins);
	return joins;
}

static void
run_finish(JoinRun *run)
{
	JoinResults results;

	PG_ENSURE_ERROR_CLEANUP(links_abort, 0);
	while (join_run_next(run, false, &results) != JOIN_IS_OVER)
		CHECK_FOR_INTERRUPTS();
	PG_END_ENSURE_ERROR_CLEANUP(links_abort, 0);
}

/* No kernel reads a build row but in the tree, so that side has no segments. */
static void
sample_run(SampleJoins *joins, Size tree, uint32 probes)
{
	JoinJob job = {.join = joins->join,
				   .images = joins->segment_images,
				   .tree = joins->trees[tree],
				   .row_counts = {probes, sample_trees[tree].rows},
				   .kind_flags = GG_JOIN};
	ScanCounters counts = {0};
	CostClient client;

	job.join->tree = (uintptr_t) job.tree.data;
	job.join->segment_counts[GG_PROBE_SIDE] = (probes + SEGMENT_ROWS - 1) / SEGMENT_ROWS;
	client_init_join(&client, InvalidOid, NAME);
	run_finish(join_run_begin(&job, &client, &counts));
}

/* The first join is not on the clock, as a driver may have to compile its kernel. */
void
sample_joins_run(SampleJoins *joins, double seconds)
{
	Sweep sweep = {seconds, PROBE_GROWTH};

	sample_run(joins, 0, FEWEST_PROBES);
	for (uint32 probes = FEWEST_PROBES; probes <= SEGMENTS * SEGMENT_ROWS; probes *= PROBE_GROWTH)
	{
		double began = clock_seconds();

		for (Size tree = 0; tree < TREES; tree++)
			sample_run(joins, tree, probes);
		if (!sweep_continues(&sweep, clock_seconds() - began))
			break;
	}
}
