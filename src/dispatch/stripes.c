#include "postgres.h"

#include <math.h>

#include "access/itup.h"
#include "port/pg_bitutils.h"

#include "device/registry.h"
#include "dispatch/stripes.h"
#include "engine/order.h"

/* The cuts go by the root's entries if it has this many, and else by those of its children. */
#define FEWEST_SAMPLES 64
#define MOST_SAMPLES (FEWEST_SAMPLES * MaxIndexTuplesPerPage)

typedef struct Samples
{
	float *x, *y;
	int count;
} Samples;

bool
index_fits(const IndexKey *key, DeviceSet devices)
{
	double bytes = key->pages * key->page_bytes;

	for (int device = 0; device < MOST_DEVICES; device++)
		if ((devices & DEVICE_BIT(device)) && bytes > (double) device_capacity(device))
			return false;
	return true;
}

static void
samples_add(Samples *samples, TreeSource *tree, uint32 node)
{
	tree->methods->load(tree, node);
	for (uint32 i = 0; i < tree->nodes[node].count; i++)
	{
		GgBox box = node_entry_box(&tree->nodes[node], i);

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
cuts_choose(Stripes *stripes, TreeSource *tree, int parts)
{
	Samples samples = {palloc0(MOST_SAMPLES * sizeof(float)), palloc0(MOST_SAMPLES * sizeof(float)),
					   0};
	int last;

	samples_add(&samples, tree, 0);
	if (tree->nodes[0].count < FEWEST_SAMPLES && !(tree->nodes[0].flags & GG_NODE_LEAF))
	{
		samples.count = 0;
		for (uint32 i = 0; i < tree->nodes[0].count; i++)
			samples_add(&samples, tree, tree->nodes[0].first_child + i);
	}
	qsort(samples.x, samples.count, sizeof(float), float_compare);
	qsort(samples.y, samples.count, sizeof(float), float_compare);
	last = Max(samples.count - 1, 0);

	stripes->across_x = samples.x[last] - samples.x[0] >= samples.y[last] - samples.y[0];
	stripes->count = parts;
	for (int part = 1; part < parts; part++)
		stripes->cuts[part - 1] =
			(stripes->across_x ? samples.x : samples.y)[samples.count * part / parts];
	pfree(samples.x);
	pfree(samples.y);
}

void
probes_share_out(const ActiveJob *active, DeviceSet devices, uint32 *ends)
{
	const Job *job = &active->job;
	Dispatcher *dispatcher = active->dispatcher;
	Stripes *stripes = &dispatcher->stripes;
	uint32 *ids = job->ids, count = job->count;
	int parts = pg_popcount32(devices);
	uint64 *items;

	if (parts == 1 || job->tree == NULL || job->query.rows != 0 ||
		index_fits(&dispatcher->client->key, devices))
	{
		for (int part = 0; part < parts; part++)
			ends[part] = (uint32) ((uint64) count * (part + 1) / parts);
		return;
	}

	if (stripes->count != parts)
		cuts_choose(stripes, job->tree, parts);
	items = scratch_items(dispatcher->scratch, count);
	memset(ends, 0, parts * sizeof(uint32));
	for (uint32 i = 0; i < count; i++)
	{
		GgBox probe = job->probes[(Size) ids[i] * query_boxes(&job->query)];
		float middle = stripes->across_x ? probe.xlo + probe.xhi : probe.ylo + probe.yhi;
		int part = 0;

		for (int cut = 0; cut < parts - 1; cut++)
			part += middle >= stripes->cuts[cut];
		items[i] = keyed_item(part, ids[i]);
		ends[part]++;
	}
	items = items_group(items, count, key_bits(parts));
	for (uint32 i = 0; i < count; i++)
		ids[i] = item_value(items[i]);
	for (int part = 1; part < parts; part++)
		ends[part] += ends[part - 1];
}
