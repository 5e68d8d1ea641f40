/* The forms of a fused join's images, and their ids. */
#ifndef GG_FORMS_H
#define GG_FORMS_H

#include "common/hashfn.h"

typedef enum FormKind
{
	FORM_VALUES = 1,
	FORM_DICTIONARY,
	FORM_PLANE_KEYS,
	FORM_SPHERE_KEYS,
	FORM_CLASS_KEYS,
	FORM_WIDE_KEYS,
	FORM_SHAPES,
	FORM_TREE,
	FORM_BOUNDS,
	FORM_SRIDS
} FormKind;

/* The two numbers must say all else that an image depends on, but for its column's type. */
static inline uint64
form_id(FormKind kind, uint64 first, uint64 second)
{
	uint64 numbers[] = {first, second};

	return hash_bytes_extended((const unsigned char *) numbers, sizeof(numbers), kind);
}

#endif
