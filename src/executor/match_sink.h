/*
 * A sink that keeps each probe's matches for the replay node to return.  Under a count it only
 * counts those that need no more tests.
 */
#ifndef GG_MATCH_SINK_H
#define GG_MATCH_SINK_H

#include "executor/scan_tuple.h"
#include "executor/sink.h"

/* Places in MatchSink.matches. */
typedef struct MatchRange
{
	uint32 next, end;
} MatchRange;

typedef struct MatchSink
{
	Sink sink;

	/* The results of the last search, for others to read. */
	Match *matches; /* depth first, each is at its hit's place */
	uint32 match_count;
	MatchRange *ranges;      /* for each probe; there is no match if next >= end */
	const double *distances; /* depth first: for each match */

	/* The rest is the sink's own. */
	const JoinSpec *spec;
	ScanTuple *tuple;
	ScanCounters *counts;
	SinkInput input;
	RowStore rows;
	RowStore passing; /* for the rows of one batch of pairs, where only those of matches are kept */
	int test_place;   /* that of JoinSpec.test_column in a row, or NO_COLUMN */
	const Row *last_row, *last_copy;
	bool last_was_whole;
	RowStore no_columns; /* for the heap rows of an index-only scan, which only show visibility */
	Scratch range_space;
	uint32 hits_counted;
	uint32 rows_wanted, rows_unread; /* of the hits that need the heap */
} MatchSink;

/* Allocates in the current memory context.  It uses `tuple` to run the filter early. */
extern MatchSink *match_sink_create(const JoinSpec *spec, ScanTuple *tuple, ScanCounters *counts);

#endif
