#include "postgres.h"

#include "utils/rel.h"

#include "device/link.h"
#include "dispatch/dispatcher.h"
#include "engine/clock.h"
#include "search/recheck.h"
#include "search/search.h"

#define FEWEST_HITS MOST_KEPT
#define MOST_HITS (1 << 21)

struct Search
{
	SearchOptions options;
	TreeSource *tree;
	ProbeMaker *maker;
	Dispatcher *dispatcher;

	HitList found;
	double *distances;
	char *keys;
	Size key_size;

	/* Of the search that is under way, or was last. */
	SearchRequest request;
	Dispatch *dispatch;  /* NULL once its job is over */
	uint32 rechecked;    /* the hits before this place no longer need their images */
	uint32 delivered;    /* and those before this have gone to the caller */
	SearchStatus ending; /* to return after the batch that the caller has; SEARCH_HITS for none */
	bool dropped_images;

	/* For the trace. */
	double began, fetch_began;
	uint32 fetch_hits;
};

static Size
kept_key_size(const SearchOptions *options, const Layout *layout)
{
	return options->keeps_keys && layout->plane != NULL ? layout->plane->key_size : 0;
}

uint32
search_hit_room(const SearchOptions *options, const Layout *layout, Size bytes, Size bytes_beside)
{
	Size each = sizeof(GgHit) + sizeof(uint64[2]) + bytes_beside + kept_key_size(options, layout) +
				(options->has_distances ? sizeof(double) : 0);

	return (uint32) Max(FEWEST_HITS, Min(bytes / each, MOST_HITS));
}

/* Memory that no hit reaches is never touched. */
Search *
search_create(TreeSource *tree, ProbeMaker *maker, Dispatcher *dispatcher,
			  const SearchOptions *options)
{
	Search *search = palloc(sizeof(Search));
	Size room = options->hit_room, key_size = kept_key_size(options, maker->clauses.layout);

	*search = (Search){
		*options,
		tree,
		maker,
		dispatcher,
		.found.hits = batch_array(room * sizeof(GgHit)),
		.distances = options->has_distances ? batch_array(room * sizeof(double)) : NULL,
		.keys = key_size > 0 ? batch_array(room * key_size) : NULL,
		.key_size = key_size,
	};
	return search;
}

static void
job_end(Search *search)
{
	if (search->dispatch == NULL)
		return;
	search->dropped_images = dispatch_dropped_images(search->dispatch);
	dispatch_end(search->dispatch);
	search->dispatch = NULL;
}

void
search_start(Search *search, const SearchRequest *request)
{
	Assert(request->hit_room <= search->options.hit_room);
	Assert((uint64) request->count * request->query.keep <= request->hit_room);
	job_end(search);
	search->request = *request;
	search->found.room = request->hit_room;
	search->found.count = search->rechecked = search->delivered = 0;
	search->dropped_images = false;
	search->fetch_began = 0;
	search->began = tracing ? clock_seconds() : 0;
	search->ending = request->count == 0 ? SEARCH_DONE : SEARCH_HITS;
	if (request->count == 0)
		return;
	if (request->routing == ROUTE_ANY)
		search->tree->methods->trim(search->tree);
	search->dispatch =
		dispatch_start(search->dispatcher, &(Job){
											   .query = request->query,
											   .tree = search->tree,
											   .probes = request->probes.boxes,
											   .ids = request->ids,
											   .count = request->count,
											   .probes_to_come = request->probes_to_come,
											   .routing = request->routing,
											   .delivers_early = request->delivers_early,
											   .hits = &search->found,
											   .distances = search->distances,
											   .bounds = request->probes.bounds,
											   .pair_counts = request->probes.pair_counts,
										   });
}

void
search_resume(Search *search, uint32 hit_room)
{
	Assert(search->ending == SEARCH_SUSPENDED && hit_room <= search->options.hit_room);
	search->found.room = hit_room;
	search->found.count = search->rechecked = search->delivered = 0;
	search->ending = SEARCH_HITS;
}

/* Does all that needs the images of the new hits' leaves. */
static void
new_hits_recheck(Search *search)
{
	TreeSource *tree = search->tree;
	const VisibilityWish *visibility = &search->options.visibility;
	Scratch *scratch = search->dispatcher->scratch;
	uint32 first = search->rechecked;
	HitSpan span = {search->found.hits + first, search->found.count - first};

	if (span.count == 0)
		return;
	tree->methods->note_fetches(tree, span, scratch);
	span.count = hits_recheck(
		&(Recheck){search->options.index, tree, search->maker, &search->request.probes,
				   job_info(&search->request.query), span,
				   search->distances != NULL ? search->distances + first : NULL, scratch});
	if (search->keys != NULL)
		hits_copy_keys(tree, search->maker->clauses.layout->plane, span,
					   search->keys + first * search->key_size);
	if (visibility->wanted)
		tree->methods->mark_visible(tree, span, visibility->mask, visibility->flags, scratch);
	search->found.count = search->rechecked = first + span.count;
}

static void
event_trace(const Search *search, EventKind kind, double began, uint32 probes, uint32 hits)
{
	trace_add((Event){kind, CPU_ROUTE, .index = search->dispatcher->client->index, .began = began,
					  .seconds = clock_seconds() - began,
					  .load = {{[TERM_PROBES] = probes, [TERM_HITS] = hits}}});
}

/* Returns the status that ends a search or a piece of one. */
static SearchStatus
ending_take(Search *search)
{
	const SearchRequest *request = &search->request;

	if (tracing && request->routing == ROUTE_ANY && request->count > 0)
		event_trace(search, EVENT_BATCH, search->began, request->count, search->found.count);
	return search->ending;
}

SearchStatus
search_next(Search *search, HitBatch *batch)
{
	JobStatus status;

	/* The time that the caller spent on the last batch is traced as its fetch. */
	if (search->fetch_began > 0)
		event_trace(search, EVENT_FETCH, search->fetch_began, 0, search->fetch_hits);
	search->fetch_began = 0;
	if (search->ending != SEARCH_HITS)
		return ending_take(search);

	while ((status = dispatch_advance(search->dispatch)) == JOB_NEEDS_ROOM)
		new_hits_recheck(search);
	if (status != JOB_OVERFLOWED)
		new_hits_recheck(search);
	if (status != JOB_HAS_HITS)
	{
		search->tree->methods->unpin(search->tree);
		search->ending = status == JOB_OVERFLOWED || search->tree->flawed ? SEARCH_OVERFLOWED
						 : status == JOB_SUSPENDED                        ? SEARCH_SUSPENDED
																		  : SEARCH_DONE;
	}
	if (status == JOB_DONE || status == JOB_OVERFLOWED)
		job_end(search);
	if (search->ending == SEARCH_OVERFLOWED)
		return ending_take(search);

	*batch = (HitBatch){search->found.hits, search->distances, search->keys,
						search->key_size,   search->delivered, search->found.count};
	search->delivered = batch->end;
	search->fetch_hits = batch->end - batch->first;
	search->fetch_began = tracing && search->request.routing != ROUTE_CPU ? clock_seconds() : 0;
	return SEARCH_HITS;
}

bool
search_dropped_images(const Search *search)
{
	return search->dropped_images;
}

void
search_abort(int code, Datum search)
{
	TreeSource *tree = ((Search *) DatumGetPointer(search))->tree;

	links_abandon();
	tree->methods->unpin(tree);
}
