/*
 * Runs a filter's cheap conditions, such as `a.id < b.id`, before the exact test, as the stock scan
 * does.  They must have no effect and raise no error, since they run early, and again at replay.
 */
#ifndef GG_SCREEN_H
#define GG_SCREEN_H

#include "table/outer_rows.h"
#include "table/pairs.h"

typedef struct Screen
{
	ExprState *conditions;
	const RowStore *rows; /* the layout of the pairs' rows */
	ExprContext *context; /* for it alone, with a scan tuple that may be overwritten */
	uint64 tested, rejected;
} Screen;

/* Gives the pairs that fail the verdict GG_MISS.  It gives up if that happens too seldom to pay. */
extern void screen_pairs(Screen *screen, const OuterRows *outer, const PairBatch *batch);

#endif
