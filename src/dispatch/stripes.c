#include "postgres.h"

#include <math.h>

#include "access/itup.h"
#include "port/pg_bitutils.h"

#include "device/registry.h"
#include "engine/order.h"
#include "dispatch/stripes.h"

/* Entries to cut by: from the root if it has the first number, else from the level below too. */
#define FEWEST_SAMPLES 64
#define MOST_SAMPLES (FEWEST_SAMPLES * MaxIndexTuplesPerPage)

typedef struct Samples
{
	float *x, *y;
	int count;
} Samples;

bool
index_fits(const Search *search, DeviceSet devices)
{
	double bytes = search->client->key.pages * search->client->key.page_bytes;

	for (int device = 0; device < MOST_DEVICES; device++)
		if ((devices & DEVICE_BIT(device)) && bytes > (double) device_capacity(device))
			return false;
	return true;
}

static void
samples_add(Samples *samples, View *view, uint32 node)
{
	view_load(view, node);
	for (uint32 i = 0; i < view->nodes[node].count; i++)
	{
		GgBox box = node_entry_box(&view->nodes[node], i);

		samples->x[samples->count] = box.xlo + box.xhi;
		samples->y[samples->count] = box.ylo + box.yhi;
		samples->count += isfinite(box.xlo + box.xhi) && isfinite(box.ylo + box.yhi);
	}
}

static int
float_compare(const void *a, const void *b)
{
	return (*(const float *) a > *(const float *) b) - (*(const float *) a < *(const float *) b);
}

static void
cuts_choose(Search *search, int parts)
{
	View *view = search->view;
	Samples samples = {palloc0(MOST_SAMPLES * sizeof(float)), palloc0(MOST_SAMPLES * sizeof(float)),
					   0};
	int last;

	samples_add(&samples, view, 0);
	if (view->nodes[0].count < FEWEST_SAMPLES && !(view->nodes[0].flags & GG_NODE_LEAF))
	{
		samples.count = 0;
		for (uint32 i = 0; i < view->nodes[0].count; i++)
			samples_add(&samples, view, view->nodes[0].first_child + i);
	}
	qsort(samples.x, samples.count, sizeof(float), float_compare);
	qsort(samples.y, samples.count, sizeof(float), float_compare);
	last = Max(samples.count - 1, 0);

	search->cuts_across_x = samples.x[last] - samples.x[0] >= samples.y[last] - samples.y[0];
	search->cut_parts = parts;
	for (int part = 1; part < parts; part++)
		search->cuts[part - 1] =
			(search->cuts_across_x ? samples.x : samples.y)[samples.count * part / parts];
	pfree(samples.x);
	pfree(samples.y);
}

void
probes_share_out(Search *search, DeviceSet devices, uint32 *ids, uint32 count, uint32 *ends)
{
	int parts = pg_popcount32(devices);
	uint64 *items;

	if (parts == 1 || search->query.rows != 0 || index_fits(search, devices))
	{
		for (int part = 0; part < parts; part++)
			ends[part] = (uint32) ((uint64) count * (part + 1) / parts);
		return;
	}

	if (search->cut_parts != parts)
		cuts_choose(search, parts);
	items = search_scratch(search, count);
	memset(ends, 0, parts * sizeof(uint32));
	for (uint32 i = 0; i < count; i++)
	{
		GgBox probe = search->probes[(Size) ids[i] * query_boxes(&search->query)];
		float middle = search->cuts_across_x ? probe.xlo + probe.xhi : probe.ylo + probe.yhi;
		int part = 0;

		for (int cut = 0; cut < parts - 1; cut++)
			part += middle >= search->cuts[cut];
		items[i] = keyed_item(part, ids[i]);
		ends[part]++;
	}
	items = items_group(items, count, key_bits(parts));
	for (uint32 i = 0; i < count; i++)
		ids[i] = item_value(items[i]);
	for (int part = 1; part < parts; part++)
		ends[part] += ends[part - 1];
}
