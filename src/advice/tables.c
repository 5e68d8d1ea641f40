#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "access/visibilitymap.h"
#include "access/xlog.h"
#include "catalog/partition.h"
#include "catalog/pg_am.h"
#include "catalog/pg_amop.h"
#include "catalog/pg_opclass.h"
#include "commands/defrem.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "optimizer/plancat.h"
#include "parser/parse_coerce.h"
#include "storage/bufmgr.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/catcache.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/ruleutils.h"
#include "utils/syscache.h"

#include "advice/tables.h"

/* A table of fewer pages is read in no time, whatever its state. */
#define FEWEST_PAGES 16

/* The share of a table's rows that may change before its statistics count as stale. */
#define STALE_SHARE 0.2

static FormData_pg_class
class_of(Oid relation)
{
	HeapTuple row = SearchSysCache1(RELOID, ObjectIdGetDatum(relation));
	FormData_pg_class form = {0};

	if (!HeapTupleIsValid(row))
		elog(ERROR, "cache lookup failed for relation %u", relation);
	memcpy(&form, GETSTRUCT(row), CLASS_TUPLE_SIZE);
	ReleaseSysCache(row);
	return form;
}

Oid
index_method(Oid index)
{
	return class_of(index).relam;
}

Oid
stored_table(const Site *site, int place)
{
	const RangeTblEntry *entry = site_table(site, place);

	return entry->rtekind == RTE_RELATION &&
				   (entry->relkind == RELKIND_RELATION || entry->relkind == RELKIND_MATVIEW)
			   ? entry->relid
			   : InvalidOid;
}

static bool
is_beyond_its_row(Node *node, void *unused)
{
	return node != NULL &&
		   (IsA(node, Param) || IsA(node, SubPlan) || IsA(node, Aggref) || IsA(node, WindowFunc) ||
			IsA(node, GroupingFunc) ||
			(IsA(node, Var) && (((Var *) node)->varno <= 0 || ((Var *) node)->varattno <= 0)) ||
			expression_tree_walker(node, is_beyond_its_row, NULL));
}

static Node *
columns_renumber(Node *node, void *unused)
{
	const Var *column = (Var *) node;

	if (node == NULL || !IsA(node, Var))
		return expression_tree_mutator(node, columns_renumber, NULL);
	return (Node *) makeVar(1, column->varattno, column->vartype, column->vartypmod,
							column->varcollid, 0);
}

TableKey
table_key(const Site *site, const SpatialCall *call, int side)
{
	Node *key = call->sides[side];
	Oid opno = side == 0 || !OidIsValid(call->opno) ? call->opno : get_commutator(call->opno);
	int place;

	if (!bms_get_singleton_member(tables_read(key), &place) || is_beyond_its_row(key, NULL) ||
		contain_mutable_functions(key) || expression_returns_set(key) ||
		OidIsValid(opno) != OidIsValid(call->opno) ||
		(side == 1 && IsA(call->node, ScalarArrayOpExpr)))
		return (TableKey){InvalidOid};
	while (IsA(key, RelabelType))
		key = (Node *) ((RelabelType *) key)->arg;
	return (TableKey){stored_table(site, place), place, columns_renumber(key, NULL), opno,
					  call->function};
}

static bool
family_has_operator(Oid family, const char *name)
{
	CatCList *members = SearchSysCacheList1(AMOPSTRATEGY, ObjectIdGetDatum(family));
	bool found = false;

	for (int i = 0; i < members->n_members && !found; i++)
		found = strcmp(get_opname(((Form_pg_amop) GETSTRUCT(&members->members[i]->tuple))->amopopr),
					   name) == 0;
	ReleaseSysCacheList(members);
	return found;
}

/* PostGIS's functions search by &&, and those in three dimensions also by &&&. */
static bool
family_suits(Oid family, const TableKey *key)
{
	if (!OidIsValid(key->opno))
		return family_has_operator(family, "&&") ||
			   (strstr(get_func_name(key->function), "_3d") != NULL &&
				family_has_operator(family, "&&&"));
	return op_in_opfamily(key->opno, family) ||
		   OidIsValid(get_op_opfamily_sortfamily(key->opno, family));
}

static bool
index_has_key(Relation index, const TableKey *key)
{
	List *expressions = RelationGetIndexExpressions(index);
	int next = 0;

	if (index->rd_rel->relam != GIST_AM_OID || !index->rd_index->indisvalid ||
		RelationGetIndexPredicate(index) != NIL)
		return false;
	for (int i = 0; i < index->rd_index->indnkeyatts; i++)
	{
		AttrNumber column = index->rd_index->indkey.values[i];

		if ((column == 0 ? equal(list_nth(expressions, next++), key->key)
						 : IsA(key->key, Var) && ((Var *) key->key)->varattno == column) &&
			family_suits(index->rd_opfamily[i], key))
			return true;
	}
	return false;
}

Oid
key_index(const TableKey *key)
{
	Relation table = table_open(key->table, NoLock);
	Oid found = InvalidOid;
	ListCell *cell;

	foreach(cell, RelationGetIndexList(table))
	{
		Relation index = index_open(lfirst_oid(cell), AccessShareLock);

		if (!OidIsValid(found) && index_has_key(index, key))
			found = lfirst_oid(cell);
		index_close(index, NoLock);
	}
	table_close(table, NoLock);
	return found;
}

/* Returns what names the key's class after it in CREATE INDEX, or NULL if there is none. */
static const char *
opclass_clause(const TableKey *key)
{
	CatCList *classes = SearchSysCacheList1(CLAAMNAMENSP, ObjectIdGetDatum(GIST_AM_OID));
	Oid type = getBaseType(exprType(key->key));
	const char *clause = NULL;

	for (int i = 0; i < classes->n_members; i++)
	{
		Form_pg_opclass class = (Form_pg_opclass) GETSTRUCT(&classes->members[i]->tuple);

		if (!IsBinaryCoercible(type, class->opcintype) || !family_suits(class->opcfamily, key))
			continue;
		if (class->oid == GetDefaultOpClass(type, GIST_AM_OID))
			clause = "";
		else if (clause == NULL)
			clause =
				psprintf(" %s", quote_qualified_identifier(get_namespace_name(class->opcnamespace),
														   NameStr(class->opcname)));
	}
	ReleaseSysCacheList(classes);
	return clause;
}

char *
key_index_statement(const TableKey *key)
{
	const char *class = opclass_clause(key);
	const char *text = deparse_expression(
		key->key, deparse_context_for(get_rel_name(key->table), key->table), false, false);

	if (class == NULL)
		return NULL;
	return psprintf("CREATE INDEX ON %s USING gist (%s%s)", table_sql_name(key->table),
					IsA(key->key, Var) ? text : psprintf("(%s)", text), class);
}

double
table_rows(Oid oid)
{
	Relation table = table_open(oid, NoLock);
	BlockNumber pages;
	double rows, visible;

	estimate_rel_size(table, NULL, &pages, &rows, &visible);
	table_close(table, NoLock);
	return rows;
}

double
table_unvacuumed_share(Oid oid)
{
	Relation table = table_open(oid, NoLock);
	BlockNumber pages = RelationGetNumberOfBlocks(table), visible;

	visibilitymap_count(table, &visible, NULL);
	table_close(table, NoLock);
	return pages >= FEWEST_PAGES ? 1 - (double) visible / pages : 0;
}

bool
table_needs_analysis(Oid oid)
{
	Relation table = table_open(oid, NoLock);
	bool has_pages = RelationGetNumberOfBlocks(table) > 0, has_statistics = false;
	double rows = table->rd_rel->reltuples;

	for (AttrNumber column = 1; column <= RelationGetNumberOfAttributes(table); column++)
		has_statistics |= get_attavgwidth(oid, column) > 0;
	table_close(table, NoLock);
	return has_pages &&
		   (!has_statistics || (double) DatumGetInt64(DirectFunctionCall1(
								   pg_stat_get_mod_since_analyze, ObjectIdGetDatum(oid))) >
								   Max(STALE_SHARE * rows, 50));
}

char *
table_sql_name(Oid table)
{
	if (get_rel_relispartition(table))
		table = llast_oid(lcons_oid(table, get_partition_ancestors(table)));
	return quote_qualified_identifier(get_namespace_name_or_temp(get_rel_namespace(table)),
									  get_rel_name(table));
}

const char *
table_sql_proviso(Oid table)
{
	if (RecoveryInProgress())
		return " on the primary";
	return has_privs_of_role(GetUserId(), class_of(table).relowner) ? "" : " as its owner";
}
