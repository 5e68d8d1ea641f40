/*
 * A module with the adapters in it, built with sanitizers.  It spoils the keys of a real index, and
 * hands them to its decoder with poisoned memory after them.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/gist_private.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "utils/rel.h"

#include "spoiling.h"
#include "tree/page.h"
#include "tree/root.h"

PG_MODULE_MAGIC;

PG_FUNCTION_INFO_V1(gpugist_fuzz);

typedef struct Fuzzer
{
	const Column *column;
	pg_prng_state random;
	int64 tried, refused;
} Fuzzer;

static void
key_fuzz(Fuzzer *fuzzer, GgKey key)
{
	const GgOpclass *opclass = fuzzer->column->opclass;
	Size size = size_spoil(&fuzzer->random, key.size);
	Size offset = 1 + below(&fuzzer->random, sizeof(double));
	char *memory = guarded_allocate(offset + size);
	GgShape shape;

	memcpy(memory + offset, key.data, Min(size, key.size));
	bytes_spoil(&fuzzer->random, memory + offset, size);
	key = (GgKey){memory + offset, size, key.leaf};
	shape_clear(&shape, opclass->family);
	fuzzer->refused += !opclass->decode(&fuzzer->column->info, key, &shape);
	fuzzer->tried++;
	for (const GgOperator *op = opclass->operators; op->strategy != 0; op++)
		if (op->declines != NULL)
			op->declines(&fuzzer->column->info, key, NULL);
	free(memory);
}

static void
page_fuzz(Fuzzer *fuzzer, Relation index, Page page)
{
	for (Size line = FirstOffsetNumber; line <= PageGetMaxOffsetNumber(page); line++)
	{
		GgKey key;

		if (tuple_key(index, (IndexTuple) PageGetItem(page, PageGetItemId(page, line)), 0,
					  GistPageIsLeaf(page), &key) == KEY_SOUND &&
			(key.leaf || fuzzer->column->opclass->family != GG_SETS))
			key_fuzz(fuzzer, key);
	}
}

/* gpugist_fuzz(index, keys, seed) returns how many of so many keys were refused. */
Datum
gpugist_fuzz(PG_FUNCTION_ARGS)
{
	Relation index = index_open(PG_GETARG_OID(0), AccessShareLock);
	MemoryContext scrap =
		AllocSetContextCreate(CurrentMemoryContext, "fuzz", ALLOCSET_DEFAULT_SIZES);
	Fuzzer fuzzer = {0};
	Layout *layout;

	if (*gpugist_registrations() == NULL)
		opclasses_register();
	layout = layout_of_index(RelationGetRelid(index), NULL);
	if (layout == NULL || !layout_open(layout, index) || layout->columns[0].opclass == NULL)
		elog(ERROR, "the index has no decoder");
	fuzzer.column = &layout->columns[0];
	pg_prng_seed(&fuzzer.random, PG_GETARG_INT32(2));
	while (fuzzer.tried < PG_GETARG_INT32(1))
	{
		Buffer buffer;
		MemoryContext before;

		CHECK_FOR_INTERRUPTS();
		buffer = ReadBuffer(index, below(&fuzzer.random, RelationGetNumberOfBlocks(index)));
		before = MemoryContextSwitchTo(scrap);

		LockBuffer(buffer, GIST_SHARE);
		page_fuzz(&fuzzer, index, BufferGetPage(buffer));
		UnlockReleaseBuffer(buffer);
		MemoryContextSwitchTo(before);
		MemoryContextReset(scrap);
	}
	index_close(index, AccessShareLock);
	PG_RETURN_INT64(fuzzer.refused);
}
