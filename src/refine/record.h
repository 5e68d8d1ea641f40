/* A *record* is one block of memory with a value's prepared form, which may be shared as it is. */
#ifndef GG_RECORD_H
#define GG_RECORD_H

#include "refine/packing.h"

typedef enum PreparedForm
{
	FORM_EDGE_INDEX, /* a GgEdgeIndex, to test points against */
	FORM_PACKED      /* a GgGeometry, to test any other against; projected if it is on the sphere */
} PreparedForm;

/* The header.  The prepared form follows it, if there is one. */
typedef struct Record
{
	uint32 data_bytes; /* 0 if the kernels do not take the value in that form */
	int32 srid;
	bool is_readable;
	Projection projection;
} Record;

/* A value that has been read, and is still to be prepared. */
typedef struct Draft
{
	PreparedForm form;
	bool on_sphere;
	Geometry geometry;
	Record head;
} Draft;

/* Detoasts and reads a value into the current memory context. */
extern Draft draft_read(const ValueReader *reader, Datum value, PreparedForm form);

static inline Size
record_bytes(const Record *record)
{
	return sizeof(Record) + record->data_bytes;
}

/*
 * Builds the record in record_bytes(&draft->head) bytes.  If the kernels prove not to take the
 * value, only the header is left.  It can be cancelled.
 */
extern void record_build(Record *record, const Draft *draft);

static inline PreparedGeometry
record_geometry(const Record *record)
{
	return (PreparedGeometry){record->data_bytes > 0 ? record + 1 : NULL, record->srid,
							  record->is_readable};
}

#endif
