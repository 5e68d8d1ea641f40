/* A sink that adds every hit to a bitmap, and reads no row. */
#ifndef GG_BITMAP_SINK_H
#define GG_BITMAP_SINK_H

#include "nodes/tidbitmap.h"

#include "executor/sink.h"

typedef struct BitmapSink
{
	Sink sink;
	TIDBitmap *bitmap;
	ScanCounters *counts;
} BitmapSink;

/* The bitmap is new, within work_mem, and the caller's to free. */
extern BitmapSink bitmap_sink_make(ScanCounters *counts);

#endif
