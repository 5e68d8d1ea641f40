#include "postgres.h"

#include "utils/datum.h"
#include "utils/memutils.h"

#include "compat.h"
#include "fused/dictionary.h"
#include "fused/forms.h"
#include "fused/values.h"

#define FIRST_ROOM 64

typedef struct Code
{
	Datum value;
	uint32 hash;
	uint32 code : 30;
	uint32 status : 2;
} Code;

static inline Size
value_bytes(const Coder *coder, Datum value)
{
	return coder->length == -1 ? VARSIZE_ANY(DatumGetPointer(value))
							   : datumGetSize(value, false, coder->length);
}

static inline uint32
bytes_hash(const Coder *coder, Datum value)
{
	if (coder->by_value)
		return murmurhash32((uint32) value + 0x9e3779b9u * (uint32) ((uint64) value >> 32));
	return hash_bytes((const unsigned char *) DatumGetPointer(value),
					  (int) value_bytes(coder, value));
}

static inline bool
bytes_equal(const Coder *coder, Datum a, Datum b)
{
	return coder->by_value
			   ? a == b
			   : value_bytes(coder, a) == value_bytes(coder, b) &&
					 memcmp(DatumGetPointer(a), DatumGetPointer(b), value_bytes(coder, a)) == 0;
}

#define SH_PREFIX codes
#define SH_ELEMENT_TYPE Code
#define SH_KEY_TYPE Datum
#define SH_KEY value
#define SH_HASH_KEY(table, key) bytes_hash((table)->private_data, key)
#define SH_EQUAL(table, a, b) bytes_equal((table)->private_data, a, b)
#define SH_STORE_HASH
#define SH_GET_HASH(table, entry) (entry)->hash
#define SH_SCOPE static inline
#define SH_DECLARE
#define SH_DEFINE
#include "lib/simplehash.h"

Coder
coder_make(int16 length, bool by_value, bool copies)
{
	return (Coder){length,
				   by_value,
				   copies,
				   codes_create(CurrentMemoryContext, FIRST_ROOM, NULL),
				   palloc0(FIRST_ROOM * sizeof(Datum)),
				   1,
				   FIRST_ROOM};
}

uint32
coder_add(Coder *coder, Datum value)
{
	bool found;
	Code *entry;

	coder->codes->private_data = coder;
	entry = codes_insert(coder->codes, value, &found);
	if (found)
		return entry->code;
	if (coder->count == coder->room)
		coder->values = repalloc_huge(coder->values, (coder->room *= 2) * sizeof(Datum));
	if (coder->copies && !coder->by_value)
		entry->value =
			PointerGetDatum(memcpy(MemoryContextAlloc(coder->codes->ctx, value_bytes(coder, value)),
								   DatumGetPointer(value), value_bytes(coder, value)));
	coder->values[coder->count] = entry->value;
	return entry->code = coder->count++;
}

static Size
dictionary_bytes(const Coder *coder)
{
	Size bytes = sizeof(Dictionary) + coder->count * sizeof(Datum);

	for (uint32 code = 1; !coder->by_value && code < coder->count; code++)
		bytes += MAXALIGN(value_bytes(coder, coder->values[code]));
	return bytes;
}

static void
dictionary_write(Dictionary *dictionary, const Coder *coder, bool has_null)
{
	Size at = sizeof(Dictionary) + coder->count * sizeof(Datum);

	*dictionary = (Dictionary){coder->count, coder->by_value, has_null};
	for (uint32 code = 1; code < coder->count; code++)
	{
		Datum value = coder->values[code];

		dictionary->values[code] = coder->by_value ? value : at;
		if (coder->by_value)
			continue;
		memcpy((char *) dictionary + at, DatumGetPointer(value), value_bytes(coder, value));
		at += MAXALIGN(value_bytes(coder, value));
	}
}

static const void *
dictionary_encode(const ColumnForm *form, const ColumnValues *column, Size *bytes)
{
	Coder coder = coder_make(column->attribute->attlen, column->attribute->attbyval, false);
	Size device_bytes = input_bytes(column->count, true);
	uint32 *codes = palloc(device_bytes);
	char *image;

	for (uint32 i = 0; i < column->count; i++)
		codes[i] = column->nulls[i] ? 0 : coder_add(&coder, column->values[i]);
	*bytes = device_bytes + TYPEALIGN(GG_ROW_BYTES, dictionary_bytes(&coder));
	image = palloc_extended(*bytes, MCXT_ALLOC_HUGE | MCXT_ALLOC_ZERO);
	memcpy(image, codes, column->count * sizeof(uint32));
	dictionary_write((Dictionary *) (image + device_bytes), &coder,
					 memchr(column->nulls, true, column->count) != NULL);
	return image;
}

const ColumnForm *
dictionary_form(void)
{
	static ColumnForm form = {.encode = dictionary_encode};

	form.id = form_id(FORM_DICTIONARY, 0, 0);
	return &form;
}
