/*
 * The last stage: a sink takes what the pipeline finds for one sub-batch of probes.
 *
 * match_sink.h keeps each probe's matches, or counts them, and bitmap_sink.h fills a bitmap.  A
 * sink calls no stage.  Its struct starts with a Sink.
 */
#ifndef GG_SINK_H
#define GG_SINK_H

#include "search/search.h"
#include "table/fetch.h"

typedef struct Sink Sink;

/* What a sink is told of a search that is about to start. */
typedef struct SinkInput
{
	const ProbeBatch *probes; /* it lasts until the sink is begun again */
	bool depth_first;
	uint32 most_hits; /* of any search of this scan */
	Size row_bytes;   /* the budget for inner rows */

	/* A hit is a match without more tests if it has these flags, and lacks HIT_RECHECK. */
	uint16 decisive_flags;
	bool refines;      /* there is a refinement stage */
	bool refines_rows; /* which tests the rows that are fetched, and rejects many */

	/* The filter is sure to run for every pair, and may do so early. */
	bool may_filter_early;
} SinkInput;

typedef struct SinkMethods
{
	/* Forgets the last search, which may have overflowed and be about to be tried again. */
	void (*begin)(Sink *sink, const SinkInput *input);

	/*
	 * Takes the hits that it needs no rows for.  For each of the others it writes keyed_item(block,
	 * place) to `items`, and it describes their fetch in `fetch`, whose count is 0 to begin with.
	 */
	void (*take_hits)(Sink *sink, const HitBatch *hits, uint64 *items, FetchRequest *fetch);

	/* Takes those hits' refined pairs.  It is NULL in a sink that never asks for rows. */
	void (*take_pairs)(Sink *sink, const HitBatch *hits, const PairBatch *pairs);

	/* Ends a search that has not overflowed.  Returns the share of `row_bytes` that it needed. */
	double (*finish)(Sink *sink);
} SinkMethods;

struct Sink
{
	const SinkMethods *methods;
};

#endif
