#include "postgres.h"

#include "device/link.h"
#include "engine/arena.h"
#include "search/request.h"

int injected_fault = FAULT_NONE;

static uint64
space_take(Size *end, Size bytes)
{
	Size at = *end;

	*end = CACHELINEALIGN(at + bytes);
	return at;
}

/* Private images are copied into the exchange from `images_at` on. */
static void
nodes_write(const View *view, char *exchange, NodeSource *sources, uint64 images_at)
{
	for (uint32 i = 0; i < view->node_count; i++)
	{
		const GgNode *node = &view->nodes[i];
		const Image *image = &view->pages[i].image;
		NodeSource source = {image->id,   image->replaces, 0,          node->first_child,
							 node->right, node->count,     node->flags};

		if ((node->flags & GG_NODE_READY) && image->extent != NO_EXTENT)
			source.offset = cache_offset(image);
		else if ((node->flags & GG_NODE_READY) && node->count > 0)
		{
			source.flags |= SOURCE_PRIVATE;
			source.offset = images_at;
			memcpy(exchange + images_at, node_image(node), image_device_bytes(node->count));
			images_at += image_device_bytes(node->count);
		}
		sources[i] = source;
	}
}

const char *
request_send(Search *search, int device, const uint32 *ids, uint32 count, Request *request)
{
	const View *view = search->view;
	Size end = 0;
	uint64 images_at;
	char *exchange;
	GgBox *probes;

	*request = (Request){
		.query = search->spec->op->query,
		.probe_count = count,
		.node_count = view->node_count,
		.hit_room = search->found.room - search->found.count,
		.levels = view->levels,
		.fault = (Fault) injected_fault,
	};
	request->probes_at = space_take(&end, count * sizeof(GgBox));
	request->nodes_at = space_take(&end, view->node_count * sizeof(NodeSource));
	request->missing_at = space_take(&end, view->node_count * sizeof(uint32));
	images_at = space_take(&end, view->private_bytes);
	request->hits_at = space_take(&end, request->hit_room * sizeof(GgHit));

	exchange = link_prepare(device, end);
	if (exchange == NULL)
		return NULL;
	probes = (GgBox *) (exchange + request->probes_at);
	for (uint32 i = 0; i < count; i++)
		probes[i] = search->probes[ids[i]];
	nodes_write(view, exchange, (NodeSource *) (exchange + request->nodes_at), images_at);
	return link_send(device, request) ? exchange : NULL;
}
