#include "postgres.h"

#include "access/detoast.h"
#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "access/tableam.h"
#include "access/toast_internals.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "storage/ipc.h"
#include "utils/fmgroids.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "compat.h"
#include "refine/shared.h"

#define BYTES_HASHED 96 /* at either end */

/* In PageKey.layout, beside a PreparedForm: the image is only a count of misses. */
#define MISSES 2

uint32
value_hash(Datum value)
{
	const unsigned char *bytes = (const unsigned char *) DatumGetPointer(value);
	int size = (int) VARSIZE_ANY(bytes);

	if (size <= 2 * BYTES_HASHED)
		return hash_bytes(bytes, size);
	return hash_combine(hash_bytes(bytes, BYTES_HASHED),
						hash_bytes(bytes + size - BYTES_HASHED, BYTES_HASHED));
}

/*
 * A TOAST table has no two values with one OID, dead or alive, so any chunk that is found is its.
 */
static TransactionId
first_chunk_xmin(const struct varatt_external *pointer)
{
	Relation table = table_open(pointer->va_toastrelid, AccessShareLock);
	TransactionId xmin = InvalidTransactionId;

	if (table->rd_tableam == GetHeapamTableAmRoutine())
	{
		Oid index = toast_get_valid_index(pointer->va_toastrelid, AccessShareLock);
		ScanKeyData key;
		SysScanDesc scan;
		HeapTuple chunk;

		ScanKeyInit(&key, 1, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(pointer->va_valueid));
		scan = systable_beginscan(table, index, true, SnapshotAny, 1, &key);
		chunk = systable_getnext(scan);
		if (HeapTupleIsValid(chunk))
			xmin = HeapTupleHeaderGetRawXmin(chunk->t_data);
		systable_endscan(scan);
	}
	table_close(table, AccessShareLock);
	return xmin;
}

/* No index has an invalid tablespace.  A reader has one address in all of a cluster's processes. */
bool
record_name(const ValueReader *reader, Datum value, PreparedForm form, RecordName *name)
{
	struct varlena *bytes = (struct varlena *) DatumGetPointer(value);
	struct varatt_external pointer;

	*name = (RecordName){{InvalidOid, MyDatabaseId, .layout = (uint32) (uintptr_t) reader + form}};
	if (!VARATT_IS_EXTERNAL_ONDISK(bytes))
	{
		if (VARATT_IS_EXTERNAL(bytes) || VARSIZE_ANY(bytes) > BLCKSZ || value_is_small(value))
			return false;
		name->key.block = value_hash(value);
		name->version.lsn = VARSIZE_ANY(bytes);
		return true;
	}
	VARATT_EXTERNAL_GET_POINTER(pointer, bytes);
	name->key.file = pointer.va_toastrelid;
	name->key.block = pointer.va_valueid;
	name->key.class_xmin = first_chunk_xmin(&pointer);
	name->version.lsn = (uint64) pointer.va_rawsize << 32 | pointer.va_extinfo;
	return TransactionIdIsNormal(name->key.class_xmin);
}

/* The value's stored bytes follow the record. */
const Record *
shared_find(const RecordName *name, Datum value, Image *image)
{
	const Record *record;

	if (!cache_find(&name->key, name->version, image))
		return NULL;
	record = (const Record *) cache_address(image);
	if (memcmp((const char *) record + record_bytes(record), DatumGetPointer(value),
			   VARSIZE_ANY(DatumGetPointer(value))) == 0)
		return record;
	cache_unpin(image);
	return NULL;
}

static void
build_abort(int code, Datum image)
{
	cache_unpin((const Image *) DatumGetPointer(image));
}

const Record *
shared_build(const RecordName *name, Datum value, const Draft *draft, Image *image)
{
	Size value_bytes = VARSIZE_ANY(DatumGetPointer(value));
	Record *record = (Record *) cache_reserve(record_bytes(&draft->head) + value_bytes,
											  draft->head.data_bytes / GG_PIECE_BYTES + 1, image);

	if (record == NULL)
		return NULL;
	PG_ENSURE_ERROR_CLEANUP(build_abort, PointerGetDatum(image));
	record_build(record, draft);
	PG_END_ENSURE_ERROR_CLEANUP(build_abort, PointerGetDatum(image));
	if (record->data_bytes < draft->head.data_bytes)
	{
		Draft refusal = {.head = *record};

		cache_discard(image);
		return shared_build(name, value, &refusal, image);
	}
	if (record->data_bytes > 0)
		((GgAttachment *) (record + 1))->id = image->id;
	memcpy((char *) record + record_bytes(record), DatumGetPointer(value), value_bytes);
	cache_publish(&name->key, name->version, image);
	return record;
}

/* The count is written without a lock, because a lost update only delays a build. */
bool
shared_is_missed(const RecordName *name)
{
	PageKey key = name->key;
	Image image = {0};
	uint32 misses = 0;

	key.layout += MISSES;
	if (cache_find(&key, name->version, &image) ||
		cache_add(&key, name->version, &misses, sizeof(misses), &image))
	{
		misses = ++*(uint32 *) cache_address(&image);
		cache_unpin(&image);
	}
	return misses > 1 && (misses & (misses - 1)) == 0;
}
