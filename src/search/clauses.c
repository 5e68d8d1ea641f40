/* Builds a scan's query and probes.  What depends on a column's family is in opclass/families.h. */
#include "postgres.h"

#include "access/genam.h"
#include "access/gist.h"

#include "opclass/byte_strings.h"
#include "opclass/classes.h"
#include "search/clauses.h"

#define HEAD_BOXES (sizeof(GgProbeHead) / sizeof(GgBox))

/*
 * With a siglen above this, the stock scan may skip pages that a range cannot.  A search of the
 * signatures alone is then safer, as the scheduler measures the stock scan before such a search.
 */
#define MOST_BYTES_THAT_PRUNE_LITTLE 64

static const FamilyMethods *
clause_methods(const Clause *clause)
{
	return family_methods[clause->column->opclass->family];
}

/* Does the query test only sets?  Inner keys do not prune those. */
static bool
query_is_flat(const GgQuery *query)
{
	bool has_order_part = query->order.at != 0; /* every part lies after the probe's head */

	for (uint32 i = 0; i < query->part_count; i++)
		if (query->parts[i].family != GG_SETS)
			return false;
	return !has_order_part || query->order.family == GG_SETS;
}

/* Leaves `function` alone if the class has none. */
static void
support_find(const Column *column, Relation index, AttrNumber place, int16 number,
			 FmgrInfo *function)
{
	if (index == NULL)
		column_support(column, number, function);
	else if (OidIsValid(index_getprocid(index, place, number)))
		fmgr_info_copy(function, index_getprocinfo(index, place, number), CurrentMemoryContext);
}

static void
clause_prepare(Clauses *clauses, Relation index, int place)
{
	Clause *clause = &clauses->all[place];
	AttrNumber column = clauses->keys[place].sk_attno;

	clause->column = &clauses->layout->columns[column - 1];
	clause->part = clause->signature_part = NO_PART;
	support_find(clause->column, index, column,
				 clause == clauses->order ? GIST_DISTANCE_PROC : GIST_CONSISTENT_PROC,
				 &clause->support);
	if (clauses->layout->plane == NULL)
		support_find(clause->column, index, column, GIST_DECOMPRESS_PROC, &clause->decompress);
	clauses->has_memos |=
		clause->op != NULL && (clause->op->test != NULL || clause->op->measure != NULL);
}

static void
wide_condition_place(GgQuery *query, Clause *clause, const GgPart *ordered)
{
	const Column *column = clause->column;
	const GgOperator *op = clause->op;
	bool has_set = (op->flags & TESTS_SIGNATURE) && column->signature_part != NULL;
	bool has_both = has_set && (op->flags & TESTS_RANGE_TOO) &&
					column->info.own <= MOST_BYTES_THAT_PRUNE_LITTLE;
	const GgPart *first = has_set && !has_both ? column->signature_part : column->part;

	clause->part = family_methods[first->family]->condition_place(query, first, op, ordered);
	if (has_both)
		clause->signature_part =
			family_methods[GG_SETS]->condition_place(query, column->signature_part, op, ordered);
}

void
clauses_prepare(Clauses *clauses, Relation index, bool windowed)
{
	GgQuery *query = &clauses->query;
	bool wide = clauses->layout->plane == NULL;
	const GgPart *ordered;

	Assert(clauses->order == NULL || (clauses->order == &clauses->all[clauses->condition_count] &&
									  clauses->order->op != NULL));
	*query =
		(GgQuery){.rows = (uint16) clauses->layout->rows, .probe_boxes = wide ? HEAD_BOXES : 0};
	for (int i = 0; i < clauses->condition_count + (clauses->order != NULL); i++)
		clause_prepare(clauses, index, i);
	ordered = clauses->order != NULL ? clauses->order->column->part : NULL;
	clauses->all_tested = true;
	clauses->orders_special_keys = clauses->order != NULL;
	for (Clause *clause = clauses->all; clause < clauses->all + clauses->condition_count; clause++)
	{
		if (wide && clause->op != NULL)
			wide_condition_place(query, clause, ordered);
		else if (!wide && windowed && clause == clauses->all && clause->op != NULL)
		{
			*query = (GgQuery){clause->op->relation, clause->op->flags, clause->op->widening};
			clause->part = 0;
		}
		clauses->all_tested &= clause->part != NO_PART;
		if (clause->op == NULL || clause->part == NO_PART)
			continue;
		clauses->recheck |= clause->op->recheck;
		if (clauses->order != NULL && clause->column == clauses->order->column &&
			!(clause->op->flags & GG_SPECIALS_PASS_LEAF))
			clauses->orders_special_keys = false;
	}
	if (clauses->order != NULL)
		query->scale = gpugist_round_down(clauses->order->op->scale);
	if (wide && clauses->order != NULL)
		clause_methods(clauses->order)->order_place(query, ordered, clauses->order->op);
	query->flags |= wide && query_is_flat(query) ? GG_FLAT : 0;
}

static bool
clauses_have_window(const Clauses *clauses)
{
	return clauses->layout->plane == NULL
			   ? clauses->query.part_count > 0
			   : clauses->condition_count > 0 && clauses->all[0].part != NO_PART;
}

GgQuery
clauses_query(const Clauses *clauses, uint32 keep)
{
	GgQuery query = clauses->query;

	query.keep = keep;
	if (keep > 0)
		query.flags |= (clauses_have_window(clauses) ? GG_WINDOWED : 0) |
					   (clauses->order != NULL ? GG_ORDERED : 0);
	return query;
}

Size
clauses_probe_boxes(const Clauses *clauses)
{
	GgQuery query = clauses_query(clauses, 1);

	return query_boxes(&query);
}

void
probe_begin(const Clauses *clauses, GgBox *probe)
{
	const GgQuery *query = &clauses->query;

	if (clauses->layout->plane != NULL)
		return;
	*(GgProbeHead *) probe = (GgProbeHead){
		.inexact = clauses->order != NULL ? family_methods[query->order.family]->order_inexact : 0};
	for (uint32 i = 0; i < query->part_count; i++)
	{
		const FamilyMethods *methods = family_methods[query->parts[i].family];

		if (methods->part_reset != NULL)
			methods->part_reset(query->parts[i], probe);
	}
}

void
wide_probe_add(const Clauses *clauses, const Clause *clause, const GgShape *shape, GgBox *probe)
{
	const GgQuery *query = &clauses->query;
	const GgPart *part;

	Assert(clauses->layout->plane == NULL && clause->op != NULL);
	if (clause == clauses->order)
	{
		family_methods[query->order.family]->order_write(query->order, shape, probe);
		return;
	}
	if (clause->signature_part != NO_PART)
		family_methods[GG_SETS]->condition_write(query->parts[clause->signature_part], clause->op,
												 shape, probe);
	if (clause->part == NO_PART)
		return;
	part = clause->part == ORDER_PART ? &query->order : &query->parts[clause->part];
	/* A signature never makes a hit certain, so sets need no mark. */
	if (part->family != GG_SETS &&
		(!(clause->op->flags & GG_EXACT) || (shape->flags & GG_SHAPE_INEXACT)))
		((GgProbeHead *) probe)->inexact |= 1u << clause->part;
	family_methods[part->family]->condition_write(*part, clause->op, shape, probe);
}
