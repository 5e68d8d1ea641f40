#include "support/join_rig.h"

#include <err.h>
#include <stdlib.h>
#include <string.h>

#include "engine/geometry.h"
#include "engine/packed_tree.h"
#include "support/random.h"
#include "support/rig.h"

#define NULL_CODE 255

JoinRig
join_rig_create(Gpu gpu, uint64_t capacity, size_t cache_bytes)
{
	JoinRig rig = {.gpu = gpu, .cache = must_alloc(cache_bytes, 1), .cache_bytes = cache_bytes};

	rig.runner = runner_create(gpu, capacity, (ImageSpace){rig.cache, cache_bytes});
	rig.shared = must_alloc(sizeof(JoinExchange), 1);
	rig.exchange =
		(Exchange){(char *) rig.shared, sizeof(JoinExchange),
				   gpu.backend->pin(gpu.device, rig.shared, sizeof(JoinExchange), false)};
	return rig;
}

void
join_rig_free(JoinRig *rig)
{
	runner_free(rig->runner);
	if (rig->exchange.pinned)
		rig->gpu.backend->unpin(rig->gpu.device, rig->shared);
	free(rig->shared);
	free(rig->cache);
	gpu_check(rig->gpu);
}

/* Makes a source of at least `bytes`, sets *link to it, and returns its memory. */
static void *
image_add(JoinRig *rig, ImageHome home, size_t bytes, uint64_t *link)
{
	NodeSource source = {.id = home == HOME_EXCHANGE_ONCE ? 0 : ++rig->last_id,
						 .bytes = (bytes + GG_ROW_BYTES - 1) / GG_ROW_BYTES * GG_ROW_BYTES};

	if (home == HOME_CACHE)
	{
		source.offset = rig->cache_used;
		rig->cache_used += source.bytes;
	}
	else
	{
		source.flags = SOURCE_PRIVATE;
		source.offset = offsetof(JoinExchange, images) + rig->private_used;
		rig->private_used += source.bytes;
	}
	if (rig->cache_used > rig->cache_bytes || rig->private_used > RIG_PRIVATE_BYTES ||
		rig->request.node_count == RIG_SOURCES)
		errx(EXIT_FAILURE, "the rig has no room for another image");
	rig->shared->sources[rig->request.node_count++] = source;
	*link = rig->request.node_count;
	return (home == HOME_CACHE ? rig->cache : rig->exchange.base) + source.offset;
}

static int32_t
narrowed(int64_t value)
{
	return (int32_t) (value <= GG_ODD ? GG_NARROW_NULL + (value - GG_NULL) : value);
}

/* A map is sent with each request.  Its codes run the other way from their values. */
static void
input_add(JoinRig *rig, ImageHome home, GgInputKind kind, const int64_t *values, uint32_t count,
		  uint64_t *links)
{
	void *image =
		image_add(rig, home, count * (kind == GG_INPUT_WIDE ? sizeof(int64_t) : sizeof(int32_t)),
				  &links[GG_LINK_INPUTS]);
	int32_t *narrow = image, *map;

	if (kind == GG_INPUT_WIDE)
		memcpy(image, values, count * sizeof(int64_t));
	for (uint32_t i = 0; i < count && kind == GG_INPUT_NARROW; i++)
		narrow[i] = narrowed(values[i]);
	if (kind != GG_INPUT_MAPPED)
		return;
	map =
		image_add(rig, HOME_EXCHANGE_ONCE, (NULL_CODE + 1) * sizeof(int32_t), &links[GG_LINK_MAPS]);
	for (int32_t code = 0; code <= NULL_CODE; code++)
		map[code] = code == NULL_CODE ? GG_NARROW_NULL : NULL_CODE - 1 - code;
	for (uint32_t i = 0; i < count; i++)
		narrow[i] = values[i] == GG_NULL ? NULL_CODE : NULL_CODE - 1 - (int32_t) values[i];
}

/* Returns a copy of the keys, with the places that they have in segments of `segment_rows`. */
static GgKeyRow *
keys_place(const GgKeyRow *keys, uint32_t count, uint32_t segment_rows)
{
	GgKeyRow *placed = must_alloc(count, sizeof(GgKeyRow));

	for (uint32_t i = 0; i < count; i++)
	{
		placed[i] = keys[i];
		placed[i].place |= i / segment_rows << GG_ROW_BITS | i % segment_rows;
	}
	return placed;
}

static void
keys_add(JoinRig *rig, ImageHome home, const GgKeyRow *keys, GgSegment *segment)
{
	GgKeyImage *image = image_add(rig, home, sizeof(GgKeyImage) + segment->count * sizeof(GgKeyRow),
								  &segment->links[GG_LINK_KEYS]);
	GgKeyRow *placed = keys_place(keys, segment->count, segment->count);
	uint64_t *scratch = must_alloc(segment->count, 2 * sizeof(uint64_t));

	*image = (GgKeyImage){0};
	keys_order((GgKeyRow *) (image + 1), placed, segment->count, scratch);
	free(placed);
	free(scratch);
}

static void
lines_add(JoinRig *rig, ImageHome home, const GgKeyRow *keys, GgSegment *segment)
{
	size_t head_rows = segment->count * sizeof(uint32_t) / GG_ROW_BYTES + 1;
	uint32_t *words =
		image_add(rig, home, head_rows * GG_ROW_BYTES + segment->count * sizeof(PackedPoint),
				  &segment->links[GG_LINK_POINT_TARGETS]);

	for (uint32_t i = 0; i < segment->count; i++)
	{
		size_t row = head_rows + i * sizeof(PackedPoint) / GG_ROW_BYTES;
		GgBox box = key_box(&keys[i], 0);
		Ring line = {(const char *) (double[]){box.xlo, box.ylo, box.xhi, box.yhi}, 2};

		words[i] = (uint32_t) row * 2;
		if (!geometry_pack((GgGeometry *) words + row,
						   &(Geometry){{&line, 1, sizeof(double[2])}, GG_LINES}))
			errx(EXIT_FAILURE, "the rig cannot pack a line");
	}
}

static void
tree_add(JoinRig *rig, ImageHome home, const JoinSide *rows)
{
	GgKeyRow *placed = keys_place(rows->keys, rows->count, rows->segment_rows);
	void *scratch = must_alloc(packed_tree_scratch_bytes(rows->count), 1);

	packed_tree_build(image_add(rig, home, packed_tree_bytes(rows->count), &rig->shared->join.tree),
					  placed, rows->count, 0, scratch, NULL);
	free(placed);
	free(scratch);
}

static void
side_add(JoinRig *rig, ImageHome home, uint32_t side, const JoinSide *rows)
{
	const GgJoin *join = &rig->shared->join;
	GgSegment *segment = (GgSegment *) join_segments(join, side);

	for (uint32_t first = 0; first < rows->count; first += segment++->count)
	{
		uint32_t left = rows->count - first;

		*segment = (GgSegment){first, left < rows->segment_rows ? left : rows->segment_rows};
		if (side == GG_PROBE_SIDE)
			keys_add(rig, home, rows->keys + first, segment);
		if (rows->has_lines)
			lines_add(rig, home, rows->keys + first, segment);
		for (uint32_t i = 0; i < GG_SIDE_INPUTS; i++)
			if (rows->inputs[i] != NULL)
				input_add(rig, home, join->input_kinds[side * GG_SIDE_INPUTS + i],
						  rows->inputs[i] + first, segment->count, segment->links + i);
	}
}

void
join_rig_load(JoinRig *rig, const GgJoin *join, const JoinSide sides[GG_SIDES], ImageHome home)
{
	Request *request = &rig->request;

	*request = (Request){
		.query.flags = GG_JOIN | (join->test == GG_TEST_NEAREST ? GG_ORDERED : 0) |
					   (sides[GG_BUILD_SIDE].has_lines ? GG_RELATE : 0),
		.probe_count = sides[GG_PROBE_SIDE].count,
		.hit_room = RIG_PAIRS,
		.nodes_at = offsetof(JoinExchange, sources),
		.hits_at = offsetof(JoinExchange, pairs),
		.join = {.join_bytes = sizeof(GgJoin),
				 .table_words = join->copies * join->slot_count * join->slot_words,
				 .table_at = offsetof(JoinExchange, table),
				 .marks_at = offsetof(JoinExchange, marks)},
	};
	rig->shared->join = *join;
	rig->private_used = 0;
	for (uint32_t side = 0; side < GG_SIDES; side++)
	{
		uint32_t count =
			(sides[side].count + sides[side].segment_rows - 1) / sides[side].segment_rows;

		rig->shared->join.segment_counts[side] = count;
		request->join.join_bytes += count * sizeof(GgSegment);
		if (join->flags & GG_JOIN_MARKS(side))
			request->join.mark_count = sides[side].count;
	}
	tree_add(rig, home, &sides[GG_BUILD_SIDE]);
	side_add(rig, home, GG_BUILD_SIDE, &sides[GG_BUILD_SIDE]);
	side_add(rig, home, GG_PROBE_SIDE, &sides[GG_PROBE_SIDE]);
}

Reply
join_rig_run(JoinRig *rig)
{
	Reply reply;

	if (!request_is_valid(&rig->request, rig->exchange))
		errx(EXIT_FAILURE, "the rig's request is not valid");
	memset(rig->shared->table, 0xa5,
		   offsetof(JoinExchange, images) - offsetof(JoinExchange, table));
	reply = runner_run(rig->runner, &rig->request, rig->exchange);
	gpu_check(rig->gpu);
	return reply;
}
