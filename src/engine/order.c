#include "engine/order.h"

#include <math.h>
#include <string.h>

#define MOST_DIGIT_BITS 11
#define LEAST_DIGIT_BITS 4
#define FRAME_SAMPLES 256
#define FEWEST_WORTH_ORDERING 64

uint64_t *
items_group(uint64_t *items, uint32_t count, unsigned bits)
{
	uint64_t *spare = items + count;
	unsigned widest = key_bits(count);
	unsigned passes;

	widest = widest < LEAST_DIGIT_BITS ? LEAST_DIGIT_BITS : widest;
	widest = widest > MOST_DIGIT_BITS ? MOST_DIGIT_BITS : widest;
	passes = (bits + widest - 1) / widest;

	for (unsigned shift = 32; passes > 0; passes--)
	{
		unsigned width = (32 + bits - shift + passes - 1) / passes;
		uint32_t mask = (1u << width) - 1;
		uint32_t starts[1 << MOST_DIGIT_BITS];
		uint64_t *sorted = spare;

		memset(starts, 0, sizeof(uint32_t) << width);
		for (uint32_t i = 0; i < count; i++)
			starts[items[i] >> shift & mask]++;
		for (uint32_t digit = 0, total = 0; digit <= mask; digit++)
		{
			total += starts[digit];
			starts[digit] = total - starts[digit];
		}
		for (uint32_t i = 0; i < count; i++)
			sorted[starts[items[i] >> shift & mask]++] = items[i];
		spare = items;
		items = sorted;
		shift += width;
	}
	return items;
}

static float
frame_scale(float low, float high)
{
	float scale = (float) (1u << GG_CURVE_BITS / 2) / (high - low);

	return isfinite(scale) ? scale : 0.0f;
}

/* Sampling keeps a lone distant probe from squeezing the others into one cell, most of the time. */
GgFrame
probes_frame(const GgBox *probes, size_t stride, const uint32_t *ids, uint32_t count)
{
	GgBox extent = {INFINITY, INFINITY, -INFINITY, -INFINITY};

	for (uint32_t i = 0; i < count; i += count / FRAME_SAMPLES + 1)
	{
		GgBox probe = probes[(ids ? ids[i] : i) * stride];

		extent.xlo = fminf(extent.xlo, probe.xlo + probe.xhi);
		extent.xhi = fmaxf(extent.xhi, probe.xlo + probe.xhi);
		extent.ylo = fminf(extent.ylo, probe.ylo + probe.yhi);
		extent.yhi = fmaxf(extent.yhi, probe.ylo + probe.yhi);
	}
	return (GgFrame){extent.xlo, extent.ylo, frame_scale(extent.xlo, extent.xhi),
					 frame_scale(extent.ylo, extent.yhi)};
}

void
probes_order(const GgBox *probes, size_t stride, uint32_t *ids, uint32_t count, uint64_t *scratch)
{
	GgFrame frame;
	const uint64_t *sorted;

	if (count < FEWEST_WORTH_ORDERING)
		return;
	frame = probes_frame(probes, stride, ids, count);
	for (uint32_t i = 0; i < count; i++)
		scratch[i] = keyed_item(box_curve_key(frame, probes[ids[i] * stride]), ids[i]);
	sorted = items_group(scratch, count, GG_CURVE_BITS);
	for (uint32_t i = 0; i < count; i++)
		ids[i] = item_value(sorted[i]);
}
