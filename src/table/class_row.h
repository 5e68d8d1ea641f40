/* Telling a relation's file from an earlier one of the same number. */
#ifndef GG_CLASS_ROW_H
#define GG_CLASS_ROW_H

#include "access/htup_details.h"
#include "utils/rel.h"
#include "utils/syscache.h"

/* Returns the transaction that wrote the relation's pg_class row.  Freezing does not change it. */
static inline TransactionId
class_row_xmin(Relation relation)
{
	HeapTuple row = SearchSysCache1(RELOID, ObjectIdGetDatum(RelationGetRelid(relation)));
	TransactionId xmin;

	if (!HeapTupleIsValid(row))
		elog(ERROR, "cache lookup failed for relation %u", RelationGetRelid(relation));
	xmin = HeapTupleHeaderGetRawXmin(row->t_data);
	ReleaseSysCache(row);
	return xmin;
}

#endif
