#include "postgres.h"

#include "miscadmin.h"

#include "executor/bitmap_sink.h"

/* The hits of a search that overflowed are true ones, and adding them twice does no harm. */
static void
bitmap_begin(Sink *sink, const SinkInput *input)
{
}

static void
bitmap_take_hits(Sink *sink, const HitBatch *hits, uint64 *items, FetchRequest *fetch)
{
	BitmapSink *own = (BitmapSink *) sink;

	for (const GgHit *hit = hits->hits + hits->first; hit < hits->hits + hits->end; hit++)
	{
		bool exact = hit->entry & (GG_HIT_DOUBTFUL | HIT_RECHECK);
		ItemPointerData tid;

		CHECK_FOR_INTERRUPTS();
		ItemPointerSet(&tid, hit->block, hit->offset);
		tbm_add_tuples(own->bitmap, &tid, 1, hit->entry & HIT_RECHECK);
		own->counts->of[exact ? COUNT_EXACT_PAIRS : COUNT_KERNEL_PAIRS]++;
	}
}

static double
bitmap_finish(Sink *sink)
{
	return 0;
}

BitmapSink
bitmap_sink_make(ScanCounters *counts)
{
	static const SinkMethods methods = {bitmap_begin, bitmap_take_hits, NULL, bitmap_finish};

	return (BitmapSink){{&methods}, tbm_create(work_mem * (Size) 1024, NULL), counts};
}
