/* Searches one index for batches of probes, on whichever route, and hands back settled hits. */
#ifndef GG_SEARCH_H
#define GG_SEARCH_H

#include "access/skey.h"
#include "fmgr.h"
#include "storage/buf.h"

#include "device/names.h"
#include "engine/dfs.h"
#include "tree/view.h"
#include "dispatch/cost_client.h"
#include "table/visibility_map.h"
#include "search/clauses.h"

/* Flags in the entry of a settled hit.  GG_HIT_DOUBTFUL stays, to say that consistent was asked. */
#define HIT_RECHECK 0x4000u
#define HIT_ALL_VISIBLE 0x2000u

typedef struct RouteCounters
{
	uint64 batches, probes;
	uint64 pairs;          /* whose exact test was made after the search */
	uint64 resident_bytes; /* after its last batch */
	double seconds;
} RouteCounters;

typedef struct ScanCounters
{
	uint64 of[COUNT_KINDS];
	uint64 polygons_indexed;
	RouteCounters routes[ROUTES];
} ScanCounters;

/* What a scan wants searched.  It outlives the search. */
typedef struct SearchSpec
{
	Relation index, heap;
	Snapshot snapshot;
	Clauses terms;

	/* Sets the terms' arguments to a probe's, detoasted.  May run any query. */
	void (*bind)(void *caller, uint32 probe);
	/* Says that two probes will be bound: one soon, and one after that. */
	void (*foresee)(void *caller, uint32 soon, uint32 later);
	/* Takes the settled hits from `first` on, which are all of their probes'.  May run any query.
	 */
	void (*deliver)(void *caller, uint32 first);

	/* Says that a probe is for the stock scan after all.  Without it, the search overflows. */
	void (*decline)(void *caller, uint32 probe);
	void *caller;

	bool dfs_batch;   /* its queries may keep few */
	bool index_only;  /* consult the visibility map, and in the plane keep the hits' keys */
	bool counts_hits; /* consult it for the hits that have all of `count_needs`, and need no recheck
					   */
	uint16 count_needs;
	bool tallies_leaves; /* and for whole leaves, whose regions' matches are then only tallied */
	bool delivers_last;  /* as delivering may need the devices */
	Size hit_bytes, image_bytes, view_bytes; /* budgets */
	uint32 caller_bytes_per_hit;
	ScanCounters *counts;
} SearchSpec;

typedef struct Offload Offload;

typedef struct Search
{
	const SearchSpec *spec;
	MemoryContext memory;
	View *view;
	CostClient *client;
	bool fresh; /* no batch has paid for making it yet */

	HitList found;
	double
		*distances;  /* beside the hits of dives: exact, or a lower bound if they need a recheck */
	char *keys;      /* of an index-only search, beside its hits */
	uint64 *scratch; /* two items for each hit or probe; the caller may use it between runs */
	uint32 scratch_room;
	MemoryContext scratch_memory;

	/* The caller sets these before a run. */
	GgQuery query;
	const GgBox *probes;
	const void *const
		*memos;    /* for each probe, that of its only condition and that of its distance */
	float *bounds; /* for dives to fill in; see Haul */
	GgPairCounts *pair_counts; /* for regions to add to */

	uint32 probe_limit; /* above every id of the run */
	uint32 settled, delivered;
	bool overflowed;
	bool dropped_images; /* in this run, for want of room */
	double loading_seconds;
	Offload *offload; /* while devices are at work */
	void *traversal;  /* while a run is under way: the memory of one of the next two */
	Bfs *bfs;
	DfsBatch *dfs_batch;

	MapReader *map;
	uint16 *masks; /* see GG_NODE_PARTLY_VOUCHED */
	uint32 mask_count, mask_room;
	float cuts[MOST_DEVICES]; /* see regions.h */
	int cut_parts;
	bool cuts_across_x;
} Search;

static inline Size
spec_key_size(const SearchSpec *spec)
{
	return spec->index_only && spec->terms.layout->plane != NULL
			   ? spec->terms.layout->plane->key_size
			   : 0;
}

extern uint32 search_hit_room(const SearchSpec *spec);

/* Allocates in the current memory context. */
extern Search *search_create(const SearchSpec *spec, CostClient *client);

/* A second search over the same view, for search_further().  It needs no search_end(). */
extern Search *search_create_beside(const Search *search);
extern void search_end(Search *search);

/*
 * Delivers the hits of probes[ids[...]], in no order unless they are a dive's; or returns false if
 * there are too many or the view is flawed, perhaps after delivering some.  Dives must all fit at
 * their fullest.  `ids` rise, and are shuffled by the call.  No image stays pinned afterwards,
 * errors included.
 */
extern bool search_run(Search *search, uint32 *ids, uint32 count, double probes_to_come);

/* The same for one dive on the CPU, whose settled hits are left in `found`. */
extern bool search_further(Search *search, uint32 id);

/*
 * Delivers as many hits as fit of one probe in the plane, on the CPU, and returns whether more may
 * come.  Without `id` it goes on with the last, which no other search may have come after.  No term
 * may decline a key.
 */
extern bool search_piece(Search *search, const uint32 *id);

/* Marks the index entries of these hits, given by their places in `found`, as dead. */
extern void search_mark_dead(Search *search, const List *hits);

/* For the routes: */

/* As view_load(). */
extern void search_load(Search *search, uint32 node);

extern uint64 *search_scratch(Search *search, uint32 count);

/* Does nothing once the search has overflowed. */
extern void search_on_cpu(Search *search, uint32 *ids, uint32 count);

extern bool search_one_on_cpu(Search *search, uint32 id);
extern TraversalStatus search_piece_on_cpu(Search *search, const uint32 *id);

static inline DfsResults
search_results(Search *search)
{
	return (DfsResults){&search->found, search->distances, search->bounds};
}

/* No probe may be half searched. */
extern void search_deliver(Search *search);

/* Settles the hits so far, so that every image can be dropped. */
extern void search_make_room(Search *search);

#endif
