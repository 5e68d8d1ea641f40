#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"

#include "common/pause.h"
#include "tree/gist_source.h"
#include "tree/keys.h"
#include "tree/visibility.h"

typedef struct GistSource
{
	View view; /* which starts with the TreeSource */
	Visibility visibility;
	KeyFits key_fits;
	Size table_bytes;
} GistSource;

static void
source_load(TreeSource *tree, uint32 node)
{
	GistSource *source = (GistSource *) tree;

	view_load(&source->view, node);
	if (source->key_fits != NULL)
		leaf_recall_check(&source->view, node);
	if (tree->marks_leaves)
		leaf_mark_visible(&source->view, &source->visibility, node);
}

static void
source_prefetch(TreeSource *tree, uint32 node)
{
	view_prefetch((View *) tree, node);
}

static void
source_pin_known(TreeSource *tree)
{
	view_pin_known((View *) tree);
}

static void
source_unpin(TreeSource *tree)
{
	view_unpin((View *) tree);
}

static void
source_drop_images(TreeSource *tree)
{
	view_drop_images((View *) tree);
}

static void
source_trim(TreeSource *tree)
{
	view_trim((View *) tree, ((GistSource *) tree)->table_bytes);
}

static void
source_note_fetches(TreeSource *tree, HitSpan span, Scratch *scratch)
{
	GistSource *source = (GistSource *) tree;

	if (source->key_fits != NULL)
		hits_check_keys(&source->view, source->visibility.heap, source->key_fits, span, scratch);
}

static void
source_mark_visible(TreeSource *tree, HitSpan span, uint16 mask, uint16 wanted, Scratch *scratch)
{
	GistSource *source = (GistSource *) tree;

	hits_mark_visible(&source->view, &source->visibility, span, mask, wanted, scratch);
}

static int
dead_hit_compare(const void *a, const void *b)
{
	const GgHit *first = a, *second = b;

	if (first->node != second->node)
		return first->node < second->node ? -1 : 1;
	if (first->block != second->block)
		return first->block < second->block ? -1 : 1;
	return first->offset - second->offset;
}

/* What is dead to a standby's snapshots need not be on the primary, whose pages it has. */
static void
source_mark_dead(TreeSource *tree, const GgHit *hits, const List *places, Scratch *scratch)
{
	int count = list_length(places);
	GgHit *dead;
	ItemPointerData *rows;

	if (count == 0 || TransactionStartedDuringRecovery())
		return;
	pause_at(PAUSE_DEAD);
	dead = scratch_reserve(scratch, count * sizeof(GgHit));
	rows = palloc(count * sizeof(ItemPointerData));
	for (int i = 0; i < count; i++)
		dead[i] = hits[list_nth_int(places, i)];
	qsort(dead, count, sizeof(GgHit), dead_hit_compare);
	for (int first = 0, end = 0; first < count; first = end)
	{
		for (; end < count && dead[end].node == dead[first].node; end++)
			ItemPointerSet(&rows[end], dead[end].block, dead[end].offset);
		CHECK_FOR_INTERRUPTS();
		view_mark_dead((View *) tree, dead[first].node, rows + first, end - first);
	}
	pfree(rows);
}

static void
source_end(TreeSource *tree)
{
	Assert(((View *) tree)->pinned_count == 0);
	map_release(&((GistSource *) tree)->visibility.map);
}

TreeSource *
gist_source_create(const GistSourceOptions *options)
{
	static const TreeMethods methods = {
		.load = source_load,
		.prefetch = source_prefetch,
		.pin_known = source_pin_known,
		.unpin = source_unpin,
		.drop_images = source_drop_images,
		.trim = source_trim,
		.note_fetches = source_note_fetches,
		.mark_visible = source_mark_visible,
		.mark_dead = source_mark_dead,
		.end = source_end,
	};
	GistSource *source = palloc(sizeof(GistSource));

	*source = (GistSource){
		.visibility = {options->heap, .memory = CurrentMemoryContext,
					   .mask_limit = options->table_bytes},
		.key_fits = options->key_fits,
		.table_bytes = options->table_bytes,
	};
	view_init(&source->view, options->index, options->layout, options->snapshot,
			  options->image_bytes, options->counts->of);
	source->view.tree.methods = &methods;
	source->view.tree.marks_leaves = options->marks_leaves;
	source->view.watched_flags = options->watched_flags;
	return &source->view.tree;
}
