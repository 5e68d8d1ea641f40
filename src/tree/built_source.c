/*
 * Every node of a built tree is ready from first to last, and no index page stands behind it.  So
 * there is nothing to load or to let go of, and nothing to learn or to mark.
 */
#include "postgres.h"

#include "engine/arena.h"
#include "tree/built_source.h"

static void
node_keep(TreeSource *tree, uint32 node)
{
	Assert(node < tree->node_count && (tree->nodes[node].flags & GG_NODE_READY));
}

static void
images_keep(TreeSource *tree)
{
	Assert(!tree_is_full(tree));
}

TreeSource *
built_source_create(BuiltTree built)
{
	static const TreeMethods methods = {
		.load = node_keep,
		.prefetch = node_keep,
		.pin_known = images_keep,
		.unpin = images_keep,
		.drop_images = images_keep,
		.trim = images_keep,
		.end = images_keep,
	};
	uint32 count = built.tree->node_count;
	TreeSource *source = palloc(sizeof(TreeSource));

	*source = (TreeSource){
		.methods = &methods,
		.nodes = palloc(count * sizeof(GgNode)),
		.images = palloc(count * sizeof(Image)),
		.node_count = count,
		.checked_count = count,
		.levels = built.tree->levels,
		.rows = built.tree->rows,
		.private_bytes = built.is_shared ? 0 : built.bytes,
		.private_limit = built.bytes,
		.lies_in_cache = built.is_shared,
	};
	wide_tree_nodes(built.tree, source->nodes);
	for (uint32 i = 0; i < count; i++)
		source->images[i] =
			(Image){built.first_id + i, .extent = NO_EXTENT, source->nodes[i].count};
	return source;
}
