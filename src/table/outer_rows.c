#include "postgres.h"

#include "common/hashfn.h"
#include "miscadmin.h"
#include "port/pg_bitutils.h"
#include "utils/datum.h"

#include "table/outer_rows.h"

typedef struct SeenRow
{
	const Row *row;
	char status;
} SeenRow;

/* Values are compared as they are stored, so nothing is detoasted. */
static uint32
row_hash(const OuterRows *outer, const Row *row)
{
	const RowStore *store = outer->store;
	uint32 hash = 0;

	for (int i = 0; i < outer->param_count; i++)
	{
		int place = outer->params[i].column;
		RowColumn column = store->columns[place];
		Datum value = row->values[place];

		if (row_nulls(store, row)[place])
			continue;
		hash = hash_combine(
			hash, column.by_value ? murmurhash32((uint32) (value ^ (uint64) value >> 32))
								  : hash_bytes((const unsigned char *) DatumGetPointer(value),
											   (int) datumGetSize(value, false, column.length)));
	}
	return hash;
}

static bool
rows_equal(const OuterRows *outer, const Row *a, const Row *b)
{
	const RowStore *store = outer->store;

	for (int i = 0; i < outer->param_count; i++)
	{
		int place = outer->params[i].column;
		bool null = row_nulls(store, a)[place];

		if (null != row_nulls(store, b)[place] ||
			(!null && !datumIsEqual(a->values[place], b->values[place],
									store->columns[place].by_value, store->columns[place].length)))
			return false;
	}
	return true;
}

#define SH_PREFIX seen
#define SH_ELEMENT_TYPE SeenRow
#define SH_KEY_TYPE const Row *
#define SH_KEY row
#define SH_HASH_KEY(table, key) row_hash((table)->private_data, key)
#define SH_EQUAL(table, a, b) rows_equal((table)->private_data, a, b)
#define SH_SCOPE static inline
#define SH_DECLARE
#define SH_DEFINE
#include "lib/simplehash.h"

void
outer_rows_mark_repeats(const OuterRows *outer, uint32 count, uint8 *marks, uint8 mark)
{
	seen_hash *seen = seen_create(CurrentMemoryContext, Min(count, 1024), (void *) outer);

	for (uint32 i = 0; i < count; i++)
	{
		bool found;

		CHECK_FOR_INTERRUPTS();
		seen_insert(seen, outer->rows[i], &found);
		if (found)
			marks[i] = mark;
	}
	seen_destroy(seen);
}
