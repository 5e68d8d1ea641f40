#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "fused/round.h"
#include "fused/wide_build.h"
#include "tree/built_source.h"

/* The start of a chunk's image.  The places follow it, and then the WideTree. */
typedef struct __attribute__((aligned(64))) Head
{
	uint64 first_id;
	uint32 ends[WIDE_KINDS];
} Head;

static Size
tree_offset(const Head *head)
{
	return sizeof(Head) + TYPEALIGN(GG_ROW_BYTES, head->ends[WIDE_NULL] * sizeof(uint32));
}

/* Advances next[kind] for each scanned row, and writes its place there unless `places` is NULL. */
static void
places_list(const WideClass *wide, const Chunk *chunk, uint32 *next, uint32 *places)
{
	for (uint32 i = 0; i < chunk->part_count; i++)
	{
		const Part *part = &chunk->parts[i];
		const uint8 *kinds =
			wide_key_kinds(wide, part->images[GG_LINK_KEYS].data, part->segment->count);
		const char *mask = part->images[GG_LINK_MASK].data;

		CHECK_FOR_INTERRUPTS();
		for (uint32 row = 0; row < part->segment->count; row++)
		{
			if (mask != NULL && !mask[row])
				continue;
			if (places != NULL)
				places[next[kinds[row]]] = i << GG_ROW_BITS | row;
			next[kinds[row]]++;
		}
	}
}

static void
tree_fill(WideTree *tree, const WideClass *wide, const Chunk *chunk, const uint32 *places,
		  uint32 count)
{
	GgPart column = *wide->clause.column->part;
	WideKey *keys = (WideKey *) huge_array(count * sizeof(WideKey));

	for (uint32 i = 0; i < count; i++)
	{
		const char *image = chunk->parts[place_segment(places[i])].images[GG_LINK_KEYS].data;

		keys[i] = (WideKey){wide_key_words(wide, image, place_row(places[i])), {places[i]}};
	}
	wide_tree_build(tree, column, keys, count, huge_array(wide_tree_scratch_bytes(column, count)),
					interrupts_check);
}

static HeldImage
image_make(const WideClass *wide, const Chunk *chunk, ImageName name)
{
	uint32 counts[WIDE_KINDS] = {0}, starts[WIDE_KINDS], *places;
	Head head = {0};
	WideTree *tree;
	char *image;
	Size bytes;

	places_list(wide, chunk, counts, NULL);
	for (int kind = 0; kind < WIDE_KINDS; kind++)
	{
		starts[kind] = kind > 0 ? head.ends[kind - 1] : 0;
		head.ends[kind] = starts[kind] + counts[kind];
	}
	bytes = tree_offset(&head) + wide_tree_bytes(*wide->clause.column->part, counts[WIDE_KEYED]);
	image = huge_array(bytes);
	tree = (WideTree *) (image + tree_offset(&head));
	places = (uint32 *) (image + sizeof(Head));
	memset(image, 0, tree_offset(&head));
	places_list(wide, chunk, starts, places);
	tree_fill(tree, wide, chunk, places + head.ends[WIDE_WILD], counts[WIDE_KEYED]);
	head.first_id = cache_new_ids(tree->node_count);
	*(Head *) image = head;
	return holder_store(chunk->holder, name, image, bytes);
}

/* The key images' ids tell this tree's name from that of any packed tree. */
static void
image_find(const WideClass *wide, Chunk *chunk)
{
	MemoryContext memory =
		AllocSetContextCreate(CurrentMemoryContext, "gpugist tree", ALLOCSET_DEFAULT_SIZES);
	MemoryContext before = MemoryContextSwitchTo(memory);
	ImageName name = chunk->part_count > 0 ? tree_name(chunk, 0) : (ImageName){0};

	if (!holder_find(chunk->holder, name, &chunk->tree))
		chunk->tree = image_make(wide, chunk, name);
	MemoryContextSwitchTo(before);
	MemoryContextDelete(memory);
}

WideBuild
wide_build_open(const WideClass *wide, Chunk *chunk)
{
	const Head *head;
	WideBuild build;

	if (chunk->tree.data == NULL)
		image_find(wide, chunk);
	head = (const Head *) chunk->tree.data;
	build = (WideBuild){(const uint32 *) (head + 1),
						.tree_bytes = chunk->tree.bytes - tree_offset(head)};
	memcpy(build.ends, head->ends, sizeof(build.ends));
	build.tree =
		built_source_create((BuiltTree){(const WideTree *) (chunk->tree.data + tree_offset(head)),
										build.tree_bytes, head->first_id, chunk->tree.is_shared});
	return build;
}
