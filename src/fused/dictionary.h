/*
 * Columns of any type, as codes.  Values have one code only if their stored bytes are equal, so two
 * codes may stand for equal values.  Whoever needs equality asks the type.
 */
#ifndef GG_DICTIONARY_H
#define GG_DICTIONARY_H

#include "columns/segment.h"

/* Gives values their codes, from 1 on.  NULL has the code 0. */
typedef struct Coder
{
	int16 length;
	bool by_value, copies;
	struct codes_hash *codes;
	Datum *values;      /* by code */
	uint32 count, room; /* of codes, NULL's included */
} Coder;

/* Allocates in the current memory context.  Unless it `copies`, values must outlast it. */
extern Coder coder_make(int16 length, bool by_value, bool copies);
extern uint32 coder_add(Coder *coder, Datum value);

/* An image of this form has a narrow code for each row.  The values follow, for the host alone. */
extern const ColumnForm *dictionary_form(void);

typedef struct Dictionary
{
	uint32 count; /* of codes, NULL's included */
	bool by_value, has_null;
	Datum values[FLEXIBLE_ARRAY_MEMBER]; /* or their offsets from this struct */
} Dictionary;

static inline const Dictionary *
image_dictionary(const char *image, Size device_bytes)
{
	return (const Dictionary *) (image + device_bytes);
}

static inline Datum
dictionary_value(const Dictionary *dictionary, uint32 code)
{
	return dictionary->by_value
			   ? dictionary->values[code]
			   : PointerGetDatum((const char *) dictionary + dictionary->values[code]);
}

#endif
