/*
 * The search stage: from a batch of probes to batches of hits, on whichever route.
 *
 *     PG_ENSURE_ERROR_CLEANUP(search_abort, PointerGetDatum(search));
 *     search_start(search, &request);
 *     while ((status = search_next(search, &hits)) == SEARCH_HITS)
 *         ... use the hits ...
 *     PG_END_ENSURE_ERROR_CLEANUP(search_abort, PointerGetDatum(search));
 *
 * Inside that loop devices may be at work, and images may be pinned.  After it, none is.
 */
#ifndef GG_SEARCH_H
#define GG_SEARCH_H

#include "dispatch/job.h"
#include "search/probes.h"

typedef struct Search Search;

/* Which hits are checked against the visibility map, and may get HIT_ALL_VISIBLE. */
typedef struct VisibilityWish
{
	bool wanted;
	uint16 mask, flags; /* those whose entry has `flags` under `mask` */
} VisibilityWish;

/* What is the same for all of a scan's searches. */
typedef struct SearchOptions
{
	Relation index;
	uint32 hit_room;
	bool has_distances; /* it may be searched depth first */
	bool keeps_keys;    /* in the plane, for an index-only scan */
	VisibilityWish visibility;
} SearchOptions;

typedef struct SearchRequest
{
	ProbeBatch probes;
	GgQuery query;
	uint32 *ids; /* of the probes to search, which are PROBE_BATCHED; they are reordered */
	uint32 count;
	uint32 hit_room; /* no more than the search's.  Depth first, at least count * query.keep */
	double probes_to_come;
	JobRouting routing;
	bool delivers_early; /* the caller does not need the devices to use its hits */
} SearchRequest;

/*
 * The hits at places `first` to `end`; those before came in earlier batches of the same search.  A
 * probe's hits all come in one batch: in no order, or together and nearest first if depth first.
 * The arrays last until the next search, or piece of one.
 */
typedef struct HitBatch
{
	const GgHit *hits;
	const double *distances; /* depth first: exact, or a lower bound if the operator is lossy */
	const char *keys;        /* with keeps_keys: key_size bytes for each hit */
	Size key_size;
	uint32 first, end;
} HitBatch;

typedef enum SearchStatus
{
	SEARCH_HITS,
	SEARCH_DONE,
	SEARCH_OVERFLOWED, /* as JOB_OVERFLOWED; the hits that it has returned are void */
	SEARCH_SUSPENDED   /* a piece is over, and more may follow */
} SearchStatus;

/* Returns how many hits fit in `bytes`, where the caller needs `bytes_beside` more for each. */
extern uint32 search_hit_room(const SearchOptions *options, const Layout *layout, Size bytes,
							  Size bytes_beside);

/* Allocates in the current memory context.  Several searches may take turns on one tree. */
extern Search *search_create(TreeSource *tree, ProbeMaker *maker, Dispatcher *dispatcher,
							 const SearchOptions *options);

/* Begins a search, and forgets any that was suspended.  The request's arrays must outlast it. */
extern void search_start(Search *search, const SearchRequest *request);

/* Begins the next piece of a search that was suspended, whose hits start at place 0 again. */
extern void search_resume(Search *search, uint32 hit_room);

/* Returns SEARCH_HITS with the next batch, which may be empty, or says why there is none. */
extern SearchStatus search_next(Search *search, HitBatch *batch);

/* Did the last search have to drop the tree's images, for want of room? */
extern bool search_dropped_images(const Search *search);

/* Gives up on the devices' requests, and unpins the tree.  It is for PG_ENSURE_ERROR_CLEANUP. */
extern void search_abort(int code, Datum search);

#endif
