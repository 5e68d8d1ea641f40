/* Finds the GiST index that a column of a join's condition has. */
#include "postgres.h"

#include "catalog/pg_am.h"
#include "utils/lsyscache.h"

#include "planner/fused.h"

/* Which index columns will do. */
typedef struct IndexWish
{
	Oid operator; /* InvalidOid for any of the class */
	bool orders;
	const GgOpclass *opclass; /* or NULL */
} IndexWish;

const Column *
index_column(ColumnIndex found)
{
	const Layout *layout = found.index->relam == GIST_AM_OID && !found.index->hypothetical &&
								   found.index->indpred == NIL && found.index->pages > 0
							   ? layout_of_index(found.index->indexoid, NULL)
							   : NULL;

	return layout != NULL && layout->columns[found.column].opclass != NULL
			   ? &layout->columns[found.column]
			   : NULL;
}

static bool
column_suits(const Column *column, IndexWish wish)
{
	if (column == NULL || !OidIsValid(wish.operator))
		return column != NULL && (wish.opclass == NULL || wish.opclass == column->opclass);
	if (wish.orders)
		return OidIsValid(get_op_opfamily_sortfamily(wish.operator, column->family)) &&
			   column_distance(column, wish.operator) != NULL;
	return op_in_opfamily(wish.operator, column->family) &&
		   column_operator(column, wish.operator) != NULL;
}

static ColumnIndex
index_find(PlannerInfo *root, const Var *column, IndexWish wish)
{
	const RelOptInfo *relation = root->simple_rel_array[column->varno];
	ColumnIndex found = {0};
	ListCell *cell;

	if (key_is_computed(column))
		return found;
	foreach(cell, relation != NULL ? relation->indexlist : NIL)
		for (found = (ColumnIndex){lfirst(cell)}; found.column < found.index->nkeycolumns;
			 found.column++)
			if (found.index->indexkeys[found.column] == column->varattno &&
				column_suits(index_column(found), wish))
				return found;
	foreach(cell, root->append_rel_list)
	{
		const AppendRelInfo *child = lfirst(cell);
		const Var *own = child->parent_relid == column->varno
							 ? list_nth(child->translated_vars, column->varattno - 1)
							 : NULL;

		if (own != NULL && IsA(own, Var) && own->varattno > 0 &&
			(found = index_find(root, own, wish)).index != NULL)
			return found;
	}
	return (ColumnIndex){0};
}

ColumnIndex
column_index_find(PlannerInfo *root, const Var *column, Oid operator, bool orders)
{
	return OidIsValid(operator) ? index_find(root, column, (IndexWish){operator, orders}) : (ColumnIndex){0};
}

ColumnIndex
class_index_find(PlannerInfo *root, const Var *column, const GgOpclass *opclass)
{
	return index_find(root, column, (IndexWish){.opclass = opclass});
}
