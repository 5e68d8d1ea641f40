#include "postgres.h"

#include "miscadmin.h"

#include "device/link.h"
#include "dispatch/attachments.h"
#include "dispatch/request.h"
#include "dispatch/stripes.h"
#include "engine/arena.h"
#include "engine/clock.h"

#define SHARE_OF_TIMEOUT 0.7
#define MANY_DIMENSIONS 12

/* Depth-first probes that meet this share of the pages are quicker meeting all, in step. */
#define SHARE_WORTH_SCANNING 0.2

int injected_fault = FAULT_NONE;

/* A job without a tree sends an empty node table. */
static const TreeSource *
job_tree(const Job *job)
{
	static const TreeSource none;

	return job->tree != NULL ? job->tree : &none;
}

Request
request_make(GgQuery query, uint32 count)
{
	return (Request){
		.query = query,
		.probe_count = count,
		.fault = (Fault) injected_fault,
		.traced = tracing,
		.most_seconds = device_timeout_ms / 1000.0 * SHARE_OF_TIMEOUT,
	};
}

bool
request_post(int device, Request *request)
{
	request->role = GetSessionUserId();
	request->of_superuser = superuser_arg(request->role);
	request->sent_at = clock_seconds();
	return link_send(device, request);
}

/* Private images are copied into the exchange from `images_at` on. */
static void
nodes_write(const TreeSource *tree, char *exchange, NodeSource *sources, uint64 images_at)
{
	for (uint32 i = 0; i < tree->node_count; i++)
	{
		const GgNode *node = &tree->nodes[i];
		const Image *image = &tree->images[i];
		NodeSource source = {
			image->id,   image->replaces, 0,           node->first_child,
			node->right, node->count,     node->flags, image_device_bytes(node->count, tree->rows)};

		if (tree->lies_in_cache)
			source.offset = cache_offset_of(node_image(node));
		else if ((node->flags & GG_NODE_READY) && image->extent != NO_EXTENT)
			source.offset = cache_offset(image);
		else if ((node->flags & GG_NODE_READY) && node->count > 0)
		{
			source.flags |= SOURCE_PRIVATE;
			source.offset = images_at;
			memcpy(exchange + images_at, node_image(node), source.bytes);
			images_at += source.bytes;
		}
		sources[i] = source;
	}
}

static Size
masks_bytes(const Job *job)
{
	return TYPEALIGN(GG_ROW_BYTES, job_tree(job)->mask_count * sizeof(uint16));
}

/* Writes the masks and the attachments after the probes. */
static void
extras_write(const Job *job, const Attachments *attachments, const Request *request, char *exchange)
{
	const TreeSource *tree = job_tree(job);
	char *probes = exchange + request->probes_at;
	Size masks_at = regions_bytes(request->probe_count);

	if (tree->mask_count > 0)
		memcpy(probes + masks_at, tree->masks, tree->mask_count * sizeof(uint16));
	attachments_write(attachments, probes, request->probe_count, masks_at + masks_bytes(job),
					  (NodeSource *) (exchange + request->pieces_at));
}

/* Returns the size of the exchange. */
static Size
request_lay_out(const Job *job, uint32 count, const Attachments *attachments, Request *request,
				uint64 *images_at)
{
	const TreeSource *tree = job_tree(job);
	Size end = 0;

	*request = request_make(job->query, count);
	request->node_count = tree->node_count;
	request->hit_room = job->hits->room - job->hits->count;
	request->levels = tree->levels;
	request->extra_bytes =
		attachments->each > 0 ? masks_bytes(job) + attachments->private_bytes : 0;
	request->gathered_bytes = attachments->shared_bytes;
	request->piece_count = attachments->piece_count;
	request->probes_at = space_take(&end, request_probe_bytes(request));
	request->nodes_at = space_take(&end, tree->node_count * sizeof(NodeSource));
	request->pieces_at = space_take(&end, request->piece_count * sizeof(NodeSource));
	request->missing_at = space_take(&end, tree->node_count * sizeof(uint32));
	*images_at = space_take(&end, tree->private_bytes);
	request->hits_at = space_take(&end, request_result_bytes(request));

	return end;
}

Size
request_bytes(const Job *job, uint32 count)
{
	Request request;
	uint64 images_at;

	return request_lay_out(job, count, &(Attachments){0}, &request, &images_at);
}

/*
 * Decides whether a device should first be given the whole tree, and scan it in step.  Until it is
 * known how far they go, probes in many dimensions are taken to meet most of it.
 */
static void
dfs_arrange(const ActiveJob *active, int device, Request *request)
{
	const CostClient *client = active->dispatcher->client;
	GgQuery *query = &request->query;
	bool unknown = client->work.pairs == 0 && query->order.width >= MANY_DIMENSIONS;
	double share = unknown || active->kind->reads_every_leaf
					   ? 1
					   : client->batch.work.pairs / client->key.pages;

	request->meets_all = (query->flags & GG_ORDERED) && query->rows != 0 &&
						 share * request->probe_count >= 1 &&
						 index_fits(&client->key, DEVICE_BIT(device));
	if (request->meets_all && share >= SHARE_WORTH_SCANNING && query->part_count == 0)
		query->flags |= GG_IN_STEP;
}

const char *
request_send(const ActiveJob *active, int device, const uint32 *ids, uint32 count, Request *request)
{
	const Job *job = &active->job;
	uint64 images_at;
	bool has_extras = active->kind->attachments > 0;
	Attachments attachments =
		has_extras ? attachments_lay_out(active->kind, job->probes, ids, &count) : (Attachments){0};
	char *exchange =
		link_prepare(device, request_lay_out(job, count, &attachments, request, &images_at));
	Size boxes = query_boxes(&job->query);
	GgBox *probes;

	if (exchange == NULL)
		return NULL;
	probes = (GgBox *) (exchange + request->probes_at);
	for (uint32 i = 0; i < count; i++)
		for (Size box = 0; box < boxes; box++)
			*probes++ = job->probes[ids[i] * boxes + box];
	if (has_extras)
		extras_write(job, &attachments, request, exchange);
	nodes_write(job_tree(job), exchange, (NodeSource *) (exchange + request->nodes_at), images_at);
	if (active->kind->depth_first)
		dfs_arrange(active, device, request);
	return request_post(device, request) ? exchange : NULL;
}
