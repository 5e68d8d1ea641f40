/* What gpugist.indexes says of an index, and gpugist.prewarm(). */
#include "postgres.h"

#include "access/genam.h"
#include "access/table.h"
#include "access/xlog.h"
#include "catalog/index.h"
#include "catalog/pg_am.h"
#include "catalog/pg_authid.h"
#include "catalog/pg_index.h"
#include "catalog/pg_inherits.h"
#include "fmgr.h"
#include "miscadmin.h"
#include "storage/ipc.h"
#include "storage/lmgr.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/rls.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "admin/columns.h"
#include "compat.h"
#include "dispatch/cost_model.h"
#include "executor/spec.h"
#include "tree/keys.h"
#include "tree/root.h"

PG_FUNCTION_INFO_V1(gpugist_why_not_accelerated);
PG_FUNCTION_INFO_V1(gpugist_prewarm);

static Oid
file_of(Oid relation)
{
	HeapTuple row = SearchSysCache1(RELOID, ObjectIdGetDatum(relation));
	Oid file = InvalidOid;

	if (HeapTupleIsValid(row))
	{
		file = ((Form_pg_class) GETSTRUCT(row))->relfilenode;
		ReleaseSysCache(row);
	}
	return file;
}

/*
 * Returns why an index is not accelerated, or NULL.  It reads only catalogs, so it takes no lock.
 */
static const char *
index_obstacle(Oid index)
{
	const char *reason = NULL;

	if (layout_of_index(index, &reason) == NULL)
		return reason;
	if (!get_index_isvalid(index))
		return "it is not valid";
	return OLD_SNAPSHOTS_EXPIRE ? "old_snapshot_threshold is set" : NULL;
}

/* Anyone may read the catalogs, but that an index has a flawed key reveals something of a row. */
static bool
may_know_of_keys(Oid index)
{
	Oid table = IndexGetRelation(index, true);
	bool dropped = false;

	return has_privs_of_role(GetUserId(), ROLE_PG_READ_ALL_STATS) ||
		   (pg_class_aclcheck_ext(table, GetUserId(), ACL_SELECT, &dropped) == ACLCHECK_OK &&
			check_enable_rls(table, InvalidOid, true) != RLS_ENABLED);
}

Datum
gpugist_why_not_accelerated(PG_FUNCTION_ARGS)
{
	const char *reason = index_obstacle(PG_GETARG_OID(0));

	if (reason == NULL && index_is_flawed(MyDatabaseId, file_of(PG_GETARG_OID(0))) &&
		may_know_of_keys(PG_GETARG_OID(0)))
		reason = "a scan has met a key that is malformed, NaN or too wide; scans that meet it use "
				 "PostgreSQL's own";
	if (reason == NULL)
		PG_RETURN_NULL();
	PG_RETURN_TEXT_P(cstring_to_text(reason));
}

static void
prewarm_abort(int code, Datum view)
{
	view_unpin((View *) DatumGetPointer(view));
}

/* Returns the check that the index's keys need before they stand in for points; or NULL. */
static KeyFits
key_check_of(Relation index, const Layout *layout)
{
	const ValueReader *reader = point_reader_of(layout->plane);
	AttrNumber column = index->rd_index->indkey.values[0];
	Oid type, collation;
	int32 typmod, srid;

	if (reader == NULL || column == 0)
		return NULL;
	get_atttypetypmodcoll(index->rd_index->indrelid, column, &type, &typmod, &collation);
	getBaseTypeAndTypmod(type, &typmod);
	return reader->holds_points(typmod, &srid) ? reader->key_fits : NULL;
}

static void
view_load_all(View *view)
{
	KeyFits fits = key_check_of(view->index, view->layout);
	Relation heap = table_open(view->index->rd_index->indrelid, NoLock);

	PG_ENSURE_ERROR_CLEANUP(prewarm_abort, PointerGetDatum(view));
	for (uint32 node = 0; node < view->tree.node_count; node++)
	{
		view_load(view, node);
		if (fits != NULL && (view->tree.nodes[node].flags & GG_NODE_LEAF) &&
			leaf_check_pays(view, node, view->tree.nodes[node].count))
			leaves_check(view, heap, fits, &node, 1);
		view_unpin(view);
		if (tree_is_full(&view->tree))
			view_drop_images(view);
	}
	PG_END_ENSURE_ERROR_CLEANUP(prewarm_abort, PointerGetDatum(view));
	table_close(heap, NoLock);
}

static uint64
index_prewarm(Oid oid)
{
	Relation index = index_open(oid, AccessShareLock);
	uint64 counts[COUNT_KINDS] = {0};

	/* A partitioned index has no pages, and a temporary one's images are not shared. */
	if (index->rd_rel->relkind == RELKIND_INDEX && !RelationUsesLocalBuffers(index) &&
		(RelationIsPermanent(index) || !RecoveryInProgress()))
	{
		Layout *layout = layout_of_index(oid, NULL);
		bool opened = layout_open(layout, index);
		IndexKey key = index_key(index, layout);
		View view;

		view_init(&view, index, layout, GetActiveSnapshot(), (Size) work_mem * 1024, counts);
		if (opened)
			view_load_all(&view);
		index_set_flawed(&key, !opened || view.tree.flawed);
		cost_model_lock();
		cost_model_index(&key)->resident[CPU_ROUTE] =
			(float) Min(cache_size_kb * 1024.0 / (key.pages * BLCKSZ), 1);
		cost_model_unlock();
	}
	index_close(index, NoLock);
	for (int i = 0; i < COUNT_KINDS; i++)
		totals_add(i, counts[i]);
	return counts[COUNT_PAGES_CHECKED];
}

static List *
indexes_of(Oid table)
{
	Relation relation = table_open(table, AccessShareLock);
	List *indexes = RelationGetIndexList(relation);

	table_close(relation, NoLock);
	return indexes;
}

Datum
gpugist_prewarm(PG_FUNCTION_ARGS)
{
	Oid named = PG_GETARG_OID(0);
	Oid table = IndexGetRelation(named, true);
	bool is_index = OidIsValid(table);
	const char *obstacle = "it has no index that is accelerated";
	uint64 pages = 0;
	ListCell *member, *index;

	table = is_index ? table : named;
	if (!SearchSysCacheExists1(RELOID, ObjectIdGetDatum(table)))
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
				errmsg("relation with OID %u does not exist", table));
	if (pg_class_aclcheck(table, GetUserId(), ACL_SELECT) != ACLCHECK_OK)
		aclcheck_error(ACLCHECK_NO_PRIV, OBJECT_TABLE, get_rel_name(table));
	LockRelationOid(table, AccessShareLock);

	foreach(member, find_all_inheritors(named, is_index ? NoLock : AccessShareLock, NULL))
	{
		if (is_index)
			LockRelationOid(IndexGetRelation(lfirst_oid(member), false), AccessShareLock);
		/* Columns come first, so that a cache that is too small for both keeps the indexes. */
		else if (enable_fused_join && columns_prewarm(lfirst_oid(member)))
			obstacle = NULL;
		foreach(index,
				is_index ? list_make1_oid(lfirst_oid(member)) : indexes_of(lfirst_oid(member)))
		{
			const char *reason = index_obstacle(lfirst_oid(index));

			if (reason == NULL)
				pages += index_prewarm(lfirst_oid(index));
			if (obstacle != NULL && (reason == NULL || is_index))
				obstacle = reason;
		}
	}
	if (obstacle != NULL)
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("cannot prewarm \"%s\": %s", get_rel_name(named), obstacle));
	PG_RETURN_INT64((int64) pages);
}
