/* Builds the rows of a set-returning function that has called InitMaterializedSRF(). */
#ifndef GG_RESULT_H
#define GG_RESULT_H

#include "funcapi.h"
#include "utils/builtins.h"
#include "utils/tuplestore.h"

#define MOST_COLUMNS 32

/* A result row starts as zeroes, and is filled from the left. */
typedef struct ResultRow
{
	int count;
	Datum values[MOST_COLUMNS];
	bool nulls[MOST_COLUMNS];
} ResultRow;

/* Appends a column, which is NULL unless `known`. */
static inline void
put(ResultRow *row, bool known, Datum value)
{
	Assert(row->count < MOST_COLUMNS);
	row->values[row->count] = value;
	row->nulls[row->count++] = !known;
}

/* Appends a text column.  An empty string becomes NULL. */
static inline void
put_text(ResultRow *row, const char *text)
{
	put(row, text[0] != '\0', CStringGetTextDatum(text));
}

static inline void
put_count(ResultRow *row, uint64 count)
{
	put(row, true, Int64GetDatum((int64) count));
}

/* Adds the row to the function's result.  Any columns that were not filled are NULL. */
static inline void
row_return(FunctionCallInfo fcinfo, ResultRow *row)
{
	const ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;

	Assert(row->count <= result->setDesc->natts);
	while (row->count < result->setDesc->natts)
		put(row, false, 0);
	tuplestore_putvalues(result->setResult, result->setDesc, row->values, row->nulls);
}

#endif
