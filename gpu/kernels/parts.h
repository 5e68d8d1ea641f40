/* The tests and distances of a wide query's parts: intervals, boxes, strings and sets. */
#ifndef GG_PARTS_H
#define GG_PARTS_H

#ifndef __OPENCL_VERSION__
#include "kernels/mesh.h"
#endif

#define GG_SHORT_SET 4u /* words of a signature that has quicker tests */

/*
 * Multiplying by this takes off more than float arithmetic can be off by, for counts below a
 * million.
 */
#define GG_SET_MARGIN (1.0f - 0x1p-18f)

GG_INLINE uint32_t
lanes_used(uint32_t used)
{
	return used < GG_LANES ? (1u << used) - 1 : (1u << GG_LANES) - 1;
}

GG_INLINE uint32_t
set_boxes(GgPart part)
{
	return 1 + (part.width + 3u) / 4;
}

#ifdef GG_COUNT_BY_SUMS

/* Adds each field of `width` bits under the mask to the one above it. */
GG_INLINE uint32_t
fields_add(uint32_t fields, uint32_t width, uint32_t mask)
{
	return (fields & mask) + (fields >> width & mask);
}

/*
 * Counts the bits of four words without a bit-count instruction.  The fourth word's bits go into
 * the spare room of the others' counts.
 */
GG_INLINE uint32_t
four_words_count(uint32_t a, uint32_t b, uint32_t c, uint32_t d)
{
	const uint32_t even = 0x55555555u, pairs = 0x33333333u, nibbles = 0x0f0f0f0fu;
	uint32_t bytes;

	a = fields_add(a - (a >> 1 & even) + (d & even), 2, pairs);
	b = fields_add(b - (b >> 1 & even) + (d >> 1 & even), 2, pairs);
	c = fields_add(c - (c >> 1 & even), 2, pairs);
	bytes = fields_add(a + b, 4, nibbles) + ((c + (c >> 4)) & nibbles);
	bytes += bytes >> 16;
	return (bytes + (bytes >> 8)) & 0xffu;
}

#else

GG_INLINE uint32_t
four_words_count(uint32_t a, uint32_t b, uint32_t c, uint32_t d)
{
	return gg_bit_count(a) + gg_bit_count(b) + gg_bit_count(c) + gg_bit_count(d);
}

#endif

/* Counts the bits that one lane's signature, of GG_SHORT_SET words, shares with `words`. */
GG_INLINE uint32_t
short_set_count(GG_GLOBAL const uint32_t *bits, size_t lane, GgWord words)
{
	return four_words_count(bits[lane] & words.a, bits[lane + 16] & words.b,
							bits[lane + 32] & words.c, bits[lane + 48] & words.d);
}

/*
 * Counts the bits that each lane's signature shares with the probe's.  Most words of a long
 * signature are empty, and are skipped.
 */
GG_INLINE void
set_count(GgPart part, uint32_t hash, GG_GLOBAL const GgBlock *block, GG_GLOBAL const GgBox *probe,
		  int32_t *counts)
{
	GG_GLOBAL const uint32_t *words =
		PROBE_PART(uint32_t, probe, part.at + hash * set_boxes(part) + 1);

	if (part.width == GG_SHORT_SET)
	{
		GgWord all = *(GG_GLOBAL const GgWord *) words;

		GG_VECTORIZE
		for (size_t lane = 0; lane < GG_LANES; lane++)
			counts[lane] = (int32_t) short_set_count(
				ROW(uint32_t, block, part.row + 1 + hash * GG_SHORT_SET), lane, all);
		return;
	}
	GG_VECTORIZE
	for (uint32_t lane = 0; lane < GG_LANES; lane++)
		counts[lane] = 0;
	for (uint32_t i = 0; i < part.width; i++)
	{
		GG_GLOBAL const uint32_t *bits = ROW(uint32_t, block, part.row + 1 + hash * part.width + i);
		uint32_t word = words[i];

		if (word == 0)
			continue;
		GG_VECTORIZE
		for (uint32_t lane = 0; lane < GG_LANES; lane++)
			counts[lane] += (int32_t) gg_bit_count(bits[lane] & word);
	}
}

/*
 * Returns a bit for each of up to 16 blocks in which some entry may share enough bits of the first
 * signature with the probe.  A search among sets spends nearly all its time here.
 */
GG_INLINE uint32_t
sets_screen(GgPart part, uint32_t rows, GG_GLOBAL const GgBlock *blocks, uint32_t block_count,
			GG_GLOBAL const GgBox *probe, GgSetNeed need)
{
	GgWord words = *PROBE_PART(GgWord, probe, part.at + 1);
	uint32_t passed[GG_LANES];
	uint32_t mask = 0;

	if (part.width != GG_SHORT_SET)
		return lanes_used(block_count);
	GG_VECTORIZE
	for (uint32_t lane = 0; lane < GG_LANES; lane++)
		passed[lane] = 0;
	for (uint32_t i = 0, bit = 1; i < block_count && i < GG_LANES; i++, bit *= 2)
	{
		GG_GLOBAL const float *sizes = ROW(float, blocks, i *rows + part.row);
		GG_GLOBAL const uint32_t *bits = ROW(uint32_t, sizes, 1);

		GG_VECTORIZE
		for (size_t lane = 0; lane < GG_LANES; lane++)
		{
			uint32_t count = short_set_count(bits, lane, words);

			passed[lane] |=
				(float) (int32_t) count >= need.least + need.least_per_size * sizes[lane] ? bit : 0;
		}
	}
	GG_VECTORIZE
	for (uint32_t lane = 0; lane < GG_LANES; lane++)
		mask |= passed[lane];
	return mask;
}

/*
 * This and the tests of the other families below make fails[lane] nonzero for each lane that cannot
 * match the probe's part.
 */
GG_INLINE void
set_test(GgPart part, GG_GLOBAL const GgBlock *block, GG_GLOBAL const GgBox *probe, uint32_t *fails)
{
	for (uint32_t hash = 0; hash < part.hashes; hash++)
	{
		GgSetNeed need = *PROBE_PART(GgSetNeed, probe, part.at + hash * set_boxes(part));
		int32_t counts[GG_LANES];

		set_count(part, hash, block, probe, counts);
		GG_VECTORIZE
		for (uint32_t lane = 0; lane < GG_LANES; lane++)
			fails[lane] |= (uint32_t) ((float) counts[lane] -
										   need.least_per_size * ROW(float, block, part.row)[lane] <
									   need.least);
	}
}

GG_INLINE void
span_test(GgPart part, GG_GLOBAL const GgBlock *block, GG_GLOBAL const GgBox *probe,
		  uint32_t *fails)
{
	GgSpanLimits limits = *PROBE_PART(GgSpanLimits, probe, part.at);
	GG_GLOBAL const int64_t *lows = ROW(int64_t, block, part.row),
							*highs = ROW(int64_t, block, part.row + 2);

	GG_VECTORIZE
	for (uint32_t lane = 0; lane < GG_LANES; lane++)
		fails[lane] |= (uint32_t) (lows[lane] > limits.b) | (uint32_t) (highs[lane] < limits.c);
}

GG_INLINE void
axes_test(GgPart part, GG_GLOBAL const GgBlock *block, GG_GLOBAL const GgBox *probe,
		  uint32_t *fails)
{
	for (uint32_t axis = 0; axis < part.width; axis++)
	{
		GgAxisLimits limits = PROBE_PART(GgAxisLimits, probe, part.at)[axis];
		GG_GLOBAL const float *lows = ROW(float, block, part.row + 2 * axis),
							  *highs = ROW(float, lows, 1);

		GG_VECTORIZE
		for (uint32_t lane = 0; lane < GG_LANES; lane++)
			fails[lane] |= (uint32_t) (lows[lane] > limits.b) | (uint32_t) (highs[lane] < limits.c);
	}
}

/*
 * Tests the next word of a range's two ends, and returns nonzero if the range lies wholly beside
 * the probe's.  An end stays open, as all ones, while it equals the probe's opposite end.
 */
GG_INLINE uint32_t
word_test(uint32_t low, uint32_t high, GgWordLimits limits, uint32_t *low_open, uint32_t *high_open)
{
	uint32_t fails = (*low_open & -(uint32_t) (low > limits.high)) |
					 (*high_open & -(uint32_t) (high < limits.low));

	*low_open &= -(uint32_t) (low == limits.high);
	*high_open &= -(uint32_t) (high == limits.low);
	return fails;
}

/* `by_prefix` must be a constant. */
GG_INLINE void
string_test(GgPart part, bool by_prefix, GG_GLOBAL const GgBlock *block,
			GG_GLOBAL const GgBox *probe, uint32_t *fails)
{
	const uint32_t count = PROBE_PART(GgStringLimits, probe, part.at)->count;
	GG_GLOBAL const GgWordLimits *all_limits = PROBE_PART(GgWordLimits, probe, part.at + 1);
	GG_GLOBAL const uint32_t *prefixes = ROW(uint32_t, block, part.row),
							 *shared = ROW(uint32_t, prefixes, 1);
	uint32_t shared_count = prefixes[0] >> GG_SHARED_WORDS_SHIFT;
	uint32_t all_fail = 0, lows_open = ~0u, highs_open = ~0u, any_open, word = 0;
	uint32_t low_open[GG_LANES], high_open[GG_LANES];

	shared_count = shared_count < count ? shared_count : count;
	while (word < shared_count &&
		   ((shared[word] ^ all_limits[word].low) | (shared[word] ^ all_limits[word].high)) == 0)
		word++;
	for (; word < shared_count && (lows_open | highs_open) != 0; word++)
		all_fail |=
			word_test(shared[word], shared[word], all_limits[word], &lows_open, &highs_open);
	any_open = lows_open | highs_open;
	GG_VECTORIZE
	for (uint32_t lane = 0; lane < GG_LANES; lane++)
	{
		fails[lane] |= all_fail;
		low_open[lane] = lows_open;
		high_open[lane] = highs_open;
	}
	for (; word < count && any_open != 0; word++)
	{
		GgWordLimits limits = all_limits[word];
		GG_GLOBAL const uint32_t *lows = ROW(uint32_t, block, part.row + 1 + 2 * word),
								 *highs = ROW(uint32_t, lows, 1);

		any_open = 0;
		GG_VECTORIZE
		for (uint32_t lane = 0; lane < GG_LANES; lane++)
		{
			int32_t kept = (int32_t) (prefixes[lane] & GG_PREFIX_MASK) - (int32_t) (4 * word);
			uint32_t beyond = ~0u >> (kept < 0 ? 0 : 8 * kept & 31) & -(uint32_t) (kept < 4);

			fails[lane] |= word_test(lows[lane], highs[lane] | (by_prefix ? beyond : 0), limits,
									 &low_open[lane], &high_open[lane]);
			any_open |= low_open[lane] | high_open[lane];
		}
	}
}

/*
 * Returns a bit for each lane that passes one part.  A special key passes if the part's flags say
 * so.
 */
GG_INLINE uint32_t
part_test(GgPart part, GG_GLOBAL const GgBlock *block, GG_GLOBAL const GgBox *probe, bool leaf)
{
	uint32_t specials = (part.flags & (leaf ? GG_SPECIALS_PASS_LEAF : GG_SPECIALS_PASS_INNER))
							? GG_ENTRY_SPECIAL(part.column)
							: 0;
	GG_GLOBAL const uint32_t *flags = ROW(uint32_t, block, 0);
	uint32_t fails[GG_LANES];
	uint32_t mask = 0;

	GG_VECTORIZE
	for (uint32_t lane = 0; lane < GG_LANES; lane++)
		fails[lane] = flags[lane] & GG_ENTRY_NONE(part.column);
	if (part.family == GG_INTERVALS)
		span_test(part, block, probe, fails);
	else if (part.family == GG_SETS)
		set_test(part, block, probe, fails);
	else if (part.family == GG_STRINGS && (part.flags & GG_BY_PREFIX))
		string_test(part, true, block, probe, fails);
	else if (part.family == GG_STRINGS)
		string_test(part, false, block, probe, fails);
	else
		axes_test(part, block, probe, fails);
	GG_VECTORIZE
	for (uint32_t lane = 0; lane < GG_LANES; lane++)
		mask |= ((uint32_t) (fails[lane] == 0) | (uint32_t) ((flags[lane] & specials) != 0))
				<< lane;
	return mask;
}

/*
 * Returns a bit for each of the first `used` lanes that passes all parts.  `entries` is false for a
 * block of bounds.  Sets are tested only among the entries of a leaf.
 */
GG_INLINE uint32_t
parts_test(const GgQuery *query, GG_GLOBAL const GgBlock *block, uint32_t used,
		   GG_GLOBAL const GgBox *probe, bool leaf, bool entries)
{
	uint32_t mask = lanes_used(used);

	for (uint32_t i = 0; i < query->part_count && mask != 0; i++)
		if (query->parts[i].family != GG_SETS || (leaf && entries))
			mask &= part_test(query->parts[i], block, probe, leaf);
	return mask;
}

/*
 * As parts_test(), with the test of mesh.h too if `mesh` is set.  That must be a constant, and
 * equal to the query's GG_MESH.
 */
GG_INLINE uint32_t
wide_test(const GgQuery *query, bool mesh, GG_GLOBAL const GgBlock *block, uint32_t used,
		  GG_GLOBAL const GgBox *probe, bool leaf, bool entries)
{
	uint32_t mask = parts_test(query, block, used, probe, leaf, entries);

	return mesh && mask != 0 ? mask & mesh_test(query->order, block, probe, leaf && entries) : mask;
}

/* A position among the entries of a node that pass.  It starts as all zeroes. */
typedef struct GgCursor
{
	uint32_t group, blocks; /* the next bound block, and what is left of the last */
	uint32_t lanes, entry;
} GgCursor;

/*
 * Returns a bit for each block of entries, under bound block number `group`, that may hold a match.
 */
GG_INLINE uint32_t
blocks_test(const GgQuery *query, bool mesh, GgNode node, GG_GLOBAL const GgBlock *image,
			uint32_t group, GG_GLOBAL const GgBox *probe)
{
	uint32_t used = image_entry_blocks(node.count) - group * GG_LANES;
	bool leaf = (node.flags & GG_NODE_LEAF) != 0;

	if (!mesh && (query->flags & GG_FLAT) && leaf)
		return sets_screen(query->parts[0], query->rows,
						   image_entry_block(image, node.count, query->rows, group * GG_LANES),
						   used, probe, *PROBE_PART(GgSetNeed, probe, query->parts[0].at));
	return node.count <= GG_LANES ? 1
								  : wide_test(query, mesh, image_block(image, query->rows, group),
											  used, probe, leaf, false);
}

/* Moves cursor->entry to the node's next entry that passes.  Returns false if there is none. */
GG_INLINE bool
cursor_next(GgCursor *cursor, const GgQuery *query, bool mesh, GgNode node,
			GG_GLOBAL const GgBlock *image, GG_GLOBAL const GgBox *probe)
{
	bool leaf = (node.flags & GG_NODE_LEAF) != 0;

	while (cursor->lanes == 0)
	{
		uint32_t place;

		for (; cursor->blocks == 0; cursor->group++)
		{
			if (cursor->group == image_bound_blocks(node.count))
				return false;
			cursor->blocks = blocks_test(query, mesh, node, image, cursor->group, probe);
		}
		place = (cursor->group - 1) * GG_LANES + gg_lowest_bit(cursor->blocks);
		cursor->blocks &= cursor->blocks - 1;
		cursor->entry = place * GG_LANES;
		cursor->lanes =
			wide_test(query, mesh, image_entry_block(image, node.count, query->rows, place),
					  node.count - cursor->entry, probe, leaf, true);
	}
	cursor->entry = cursor->entry / GG_LANES * GG_LANES + gg_lowest_bit(cursor->lanes);
	cursor->lanes &= cursor->lanes - 1;
	return true;
}

GG_INLINE GgVerdict
part_judge(GgPart part, GG_GLOBAL const GgBlock *block, uint32_t lane, GG_GLOBAL const GgBox *probe,
		   bool exact)
{
	if (part.family == GG_SETS || (ROW(uint32_t, block, 0)[lane] & GG_ENTRY_SPECIAL(part.column)))
		return GG_DOUBTFUL;
	if (part.family == GG_INTERVALS)
	{
		GgSpanLimits limits = *PROBE_PART(GgSpanLimits, probe, part.at);
		int64_t low = ROW(int64_t, block, part.row)[lane],
				high = ROW(int64_t, block, part.row + 2)[lane];

		if (low < limits.a || high > limits.d)
			return GG_MISS;
		return exact || (limits.a < low && low < limits.b && limits.c < high && high < limits.d)
				   ? GG_CERTAIN
				   : GG_DOUBTFUL;
	}
	for (uint32_t axis = 0; part.family != GG_STRINGS && axis < part.width; axis++)
	{
		GgAxisLimits limits = PROBE_PART(GgAxisLimits, probe, part.at)[axis];

		if (ROW(float, block, part.row + 2 * axis)[lane] < limits.a ||
			ROW(float, block, part.row + 2 * axis + 1)[lane] > limits.d)
			return GG_MISS;
	}
	return exact ? GG_CERTAIN : GG_DOUBTFUL;
}

/* Judges a leaf entry that passed parts_test(). */
GG_INLINE GgVerdict
parts_judge(const GgQuery *query, GG_GLOBAL const GgBlock *block, uint32_t lane,
			GG_GLOBAL const GgBox *probe)
{
	GgVerdict verdict = (query->flags & GG_NEVER_CERTAIN) ? GG_DOUBTFUL : GG_CERTAIN;

	for (uint32_t i = 0; i < query->part_count; i++)
	{
		GgVerdict own = part_judge(query->parts[i], block, lane, probe,
								   !(PROBE_PART(GgProbeHead, probe, 0)->inexact >> i & 1));

		verdict = own < verdict ? own : verdict;
	}
	return verdict;
}

/* As parts_judge(), for an entry that passed wide_test(). */
GG_INLINE GgVerdict
wide_judge(const GgQuery *query, bool mesh, GG_GLOBAL const GgBlock *block, uint32_t lane,
		   GG_GLOBAL const GgBox *probe)
{
	GgVerdict verdict = parts_judge(query, block, lane, probe);

	if (!mesh)
		return verdict;
	return mesh_distance(query->order, block, lane, probe) < GG_MISSED
			   ? mesh_verdict(probe, verdict)
			   : GG_MISS;
}

GG_INLINE void
axes_gaps(GgPart part, GG_GLOBAL const GgBlock *block, GG_GLOBAL const GgBox *probe,
		  uint32_t metric, float *gaps)
{
	GG_OVERLAP_LOADS
	for (uint32_t axis = 0; axis < part.width; axis++)
	{
		GgAxisLimits origin = PROBE_PART(GgAxisLimits, probe, part.at)[axis];
		GG_GLOBAL const float *lows = ROW(float, block, part.row + 2 * axis),
							  *highs = ROW(float, lows, 1);

		GG_VECTORIZE
		for (uint32_t lane = 0; lane < GG_LANES; lane++)
		{
			float gap = gg_max(gg_max(lows[lane] - origin.d, origin.a - highs[lane]), 0.0f);

			gaps[lane] = metric == GG_EUCLID    ? gaps[lane] + gap * gap
						 : metric == GG_TAXICAB ? gaps[lane] + gap
												: gg_max(gap, gaps[lane]);
		}
	}
}

/* Writes a lower bound of each lane's distance from the probe's set. */
GG_INLINE void
set_gaps(GgPart part, GG_GLOBAL const GgBlock *block, GG_GLOBAL const GgBox *probe, float *gaps)
{
	float jaccard = part.flags == GG_JACCARD ? 1.0f : 0.0f;
	float probe_size = PROBE_PART(GgSetNeed, probe, part.at)->size;
	GG_GLOBAL const float *sizes = ROW(float, block, part.row);
	float shared[GG_LANES];

	GG_VECTORIZE
	for (uint32_t lane = 0; lane < GG_LANES; lane++)
		shared[lane] = sizes[lane];
	for (uint32_t hash = 0; hash < part.hashes; hash++)
	{
		float slack = PROBE_PART(GgSetNeed, probe, part.at + hash * set_boxes(part))->slack;
		int32_t counts[GG_LANES];

		set_count(part, hash, block, probe, counts);
		GG_VECTORIZE
		for (uint32_t lane = 0; lane < GG_LANES; lane++)
			shared[lane] = (float) counts[lane] + slack < shared[lane]
							   ? (float) counts[lane] + slack
							   : shared[lane];
	}
	GG_VECTORIZE
	for (uint32_t lane = 0; lane < GG_LANES; lane++)
		gaps[lane] = gg_max(
			GG_SET_MARGIN - shared[lane] / (probe_size + jaccard * (sizes[lane] - shared[lane])),
			0.0f);
}

/* Returns what a set must share with the probe to have a gap below `gap`. */
GG_INLINE GgSetNeed
set_need_within(GgPart part, GG_GLOBAL const GgBox *probe, float gap)
{
	GgSetNeed need = *PROBE_PART(GgSetNeed, probe, part.at);
	float share = gg_max(GG_SET_MARGIN * GG_SET_MARGIN * GG_SET_MARGIN - gap, 0.0f);

	share = part.flags == GG_JACCARD ? share / (1.0f + share) : share;
	need.least = share * need.size - need.slack;
	need.least_per_size = part.flags == GG_JACCARD ? share : 0.0f;
	return need;
}

/*
 * Writes each lane's gap from the probe.  A Euclidean gap between boxes is left squared.  `gaps`
 * must start as zeroes.
 */
GG_INLINE void
part_gaps(GgPart part, GG_GLOBAL const GgBlock *block, GG_GLOBAL const GgBox *probe, float *gaps)
{
	if (part.family == GG_INTERVALS)
	{
		GgSpanLimits origin = *PROBE_PART(GgSpanLimits, probe, part.at);

		GG_VECTORIZE
		for (uint32_t lane = 0; lane < GG_LANES; lane++)
		{
			int64_t low = ROW(int64_t, block, part.row)[lane],
					high = ROW(int64_t, block, part.row + 2)[lane];

			gaps[lane] = (float) (low > origin.d    ? (uint64_t) low - (uint64_t) origin.d
								  : high < origin.a ? (uint64_t) origin.a - (uint64_t) high
													: 0);
		}
	}
	else if (part.family == GG_SETS)
		set_gaps(part, block, probe, gaps);
	else if (part.flags == GG_EUCLID)
		axes_gaps(part, block, probe, GG_EUCLID, gaps);
	else if (part.flags == GG_TAXICAB)
		axes_gaps(part, block, probe, GG_TAXICAB, gaps);
	else
		axes_gaps(part, block, probe, GG_CHEBYSHEV, gaps);
}

#endif
