/* Taking one column out of many tuples. */
#ifndef GG_DEFORM_H
#define GG_DEFORM_H

#include "access/htup_details.h"
#include "access/tupdesc.h"
#include "storage/bufpage.h"

typedef struct Deformer Deformer;

/* Plans the way to a column, in the current memory context. */
extern const Deformer *deformer_create(TupleDesc descriptor, AttrNumber column);

/*
 * Reads the column at some lines of a locked page, each of which must have a tuple.  Values that
 * are passed by reference are copied to `room`, which is aligned and has BLCKSZ bytes.  Returns the
 * end of the copies.  Meanwhile it prefetches `next`, which need not be locked.
 */
extern char *deform_page(const Deformer *deformer, Page page, Page next, const OffsetNumber *lines,
						 uint32 count, Datum *values, bool *nulls, char *room);

/* Reads the column of some tuples, into which the values may point. */
extern void deform_copies(const Deformer *deformer, const MinimalTuple *tuples, uint32 count,
						  Datum *values, bool *nulls);

#endif
