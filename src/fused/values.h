/* Plain values as the integers of kernels/join.h, and column images of those. */
#ifndef GG_VALUES_H
#define GG_VALUES_H

#include "columns/segment.h"
#include "kernels/join.h"

typedef enum Coding
{
	CODING_NONE,
	CODING_PRESENCE, /* 0 for any value */
	CODING_INTEGER,  /* also dates, times and the like */
	CODING_FLOAT,
	CODING_NUMERIC,
	CODING_DURATION, /* an interval's length, above a bit that says if whole days are split off */
	CODING_MONTHS,   /* and its three fields */
	CODING_DAYS,
	CODING_MICROSECONDS
} Coding;

typedef struct ValueForm
{
	ColumnForm form;
	Coding coding;
	Oid type;           /* no domain */
	int scale;          /* of a numeric: the power of ten that it is multiplied by */
	bool is_difference; /* an interval, as the first of two columns of timestamps less the second */
} ValueForm;

/* Returns the form that keeps the order of a type's values.  Its coding may be CODING_NONE. */
extern ValueForm value_form(Oid type, int32 typmod);

/* Returns the form of such a difference, for segment_columns(). */
extern ValueForm difference_form(void);

/* Returns another coding of the same type. */
extern ValueForm value_form_as(ValueForm form, Coding coding);

extern bool value_is_narrow(const ValueForm *form);

/* Returns how many low bits do not count when two values are compared. */
extern uint8 value_shift(const ValueForm *form);

extern bool is_plain_integer(Oid type);

/* Do the integers of two forms compare as their values do? */
extern bool value_forms_agree(const ValueForm *a, const ValueForm *b);

/* Returns GG_ODD for a value that no integer stands for. */
extern int64 value_encode(const ValueForm *form, Datum value);

/* Undoes that for a form from value_form(), in the current memory context. */
extern Datum value_decode(const ValueForm *form, int64 number);

/* Returns the power of ten, up to the 18th. */
extern int64 power_of_ten(int exponent);

/* Returns the bytes of an image that a device needs.  The rest is for value_image_has_odd(). */
static inline Size
input_bytes(uint32 count, bool is_narrow)
{
	return TYPEALIGN(GG_ROW_BYTES, count * (is_narrow ? sizeof(int32) : sizeof(int64)));
}

static inline bool
value_image_has_odd(const char *image, Size device_bytes)
{
	return image[device_bytes] != 0;
}

#endif
