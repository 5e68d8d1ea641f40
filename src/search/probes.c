/* From a feed's rows to probes. */
#include "postgres.h"

#include "access/genam.h"
#include "executor/executor.h"
#include "nodes/nodeFuncs.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "engine/prefetch.h"
#include "refine/refine.h"
#include "tree/root.h"
#include "opclass/function.h"
#include "common/memory.h"

/* Evaluates one operand for the bound row, in the operand context's memory. */
static inline Datum
operand_value(Replay *node, int which, bool *null)
{
	return ExecEvalExprSwitchContext(node->arguments[which].value, node->operand_context, null);
}

static void
conditions_bind(void *caller, uint32 probe)
{
	Replay *node = caller;
	MemoryContext before = MemoryContextSwitchTo(node->operand_context->ecxt_per_tuple_memory);

	ResetExprContext(node->operand_context);
	feed_bind(node->feed, probe);
	for (int i = 0; i < node->spec.terms.condition_count + (node->spec.terms.order != NULL); i++)
	{
		ScanKey condition = &node->spec.terms.keys[i];
		bool null;

		condition->sk_argument = operand_value(node, i, &null);
		if (node->arguments[i].toastable)
			condition->sk_argument = PointerGetDatum(PG_DETOAST_DATUM(condition->sk_argument));
	}
	MemoryContextSwitchTo(before);
}

static void
rows_foresee(void *caller, uint32 soon, uint32 later)
{
	Row *const *rows = ((Replay *) caller)->feed->from->rows;

	PREFETCH(&rows[later]);
	PREFETCH(rows[soon]);
	PREFETCH((const char *) rows[soon] + PG_CACHE_LINE_SIZE / 2 - 1);
}

static void
probe_decline(void *caller, uint32 probe)
{
	((Replay *) caller)->kinds[probe] = PROBE_STOCK;
}

static bool
is_plain_expansion(const Column *column, const FuncExpr *call)
{
	ListCell *cell;

	if (!IsA(call, FuncExpr) || list_length(call->args) != 2 || column->opclass != postgis_2d)
		return false;
	foreach(cell, call->args)
		if (!IsA(lfirst(cell), Param) && !IsA(lfirst(cell), Const))
			return false;
	return function_expands(call->funcid);
}

static void
term_read(Replay *node, int place, const OpExpr *clause)
{
	Clauses *terms = &node->spec.terms;
	AttrNumber number = linitial_node(Var, clause->args)->varattno;
	const Column *column = &terms->layout->columns[number - 1];
	Argument *argument = &node->arguments[place];
	bool orders = place == terms->condition_count;
	int strategy;
	Oid key_type, operand_type;

	get_op_opfamily_properties(clause->opno, column->family, orders, &strategy, &key_type,
							   &operand_type);
	ScanKeyEntryInitialize(&terms->keys[place], orders ? SK_ORDER_BY : 0, number,
						   (StrategyNumber) strategy, operand_type, clause->inputcollid,
						   clause->opfuncid, 0);
	terms->all[place].op = (orders ? column_distance : column_operator)(column, clause->opno);
	argument->toastable = TypeIsToastable(operand_type);
	if (terms->all[place].op != NULL && is_plain_expansion(column, lsecond(clause->args)))
	{
		List *given = lsecond_node(FuncExpr, clause->args)->args;

		argument->expanded = ExecInitExpr(linitial(given), &node->css.ss.ps);
		argument->distance = ExecInitExpr(lsecond(given), &node->css.ss.ps);
	}
}

/* All that operands_prepare() prepares a part of. */
static Node *
replay_expressions(const Replay *node)
{
	const CustomScan *plan = (CustomScan *) node->css.ss.ps.plan;
	List *operands = NIL;
	ListCell *cell;

	foreach(cell, plan->custom_exprs)
		operands = lappend(operands, lsecond(lfirst_node(OpExpr, cell)->args));
	return (Node *) list_make5(operands, plan->scan.plan.qual, plan->scan.plan.targetlist,
							   replay_private(node, REPLAY_DISTANCE),
							   replay_private(node, REPLAY_GUARD));
}

void
operands_prepare(Replay *node)
{
	PlanState *state = &node->css.ss.ps;
	List *clauses = list_copy(((CustomScan *) state->plan)->custom_exprs);
	List *exact = replay_private(node, REPLAY_EXACT);
	ListCell *cell;

	if (replay_private(node, REPLAY_ORDER) != NULL)
		clauses = lappend(clauses, replay_private(node, REPLAY_ORDER));
	node->arguments = palloc0(list_length(clauses) * sizeof(Argument));
	foreach(cell, clauses)
		node->arguments[foreach_current_index(cell)].value =
			ExecInitExpr(lsecond(lfirst_node(OpExpr, cell)->args), state);
	node->guard = ExecInitQual(replay_private(node, REPLAY_GUARD), state);
	distance_prepare(node);
	if (exact == NIL)
		return;
	node->exact_outer = ExecInitExpr(list_nth(exact, EXACT_OUTER), state);
	node->exact_distance = ExecInitExpr(list_nth(exact, EXACT_DISTANCE), state);
	node->exact_rest = ExecInitQual(list_nth(exact, EXACT_REST), state);
}

/* False if the engine would have nothing to go by. */
static bool
terms_read(Replay *node)
{
	Clauses *terms = &node->spec.terms;
	List *conditions = ((CustomScan *) node->css.ss.ps.plan)->custom_exprs;
	const OpExpr *order = replay_private(node, REPLAY_ORDER);
	Size count = list_length(conditions) + 1;
	ListCell *cell;

	terms->condition_count = list_length(conditions);
	terms->keys = palloc(count * sizeof(ScanKeyData));
	terms->all = palloc0(count * sizeof(Clause));
	terms->order = order != NULL ? &terms->all[terms->condition_count] : NULL;
	foreach(cell, conditions)
		term_read(node, foreach_current_index(cell), lfirst(cell));
	if (order != NULL)
		term_read(node, terms->condition_count, order);
	if ((order != NULL ? terms->order : terms->all)->op == NULL)
		return false;
	clauses_prepare(terms, node->spec.index, node->flags & REPLAY_WINDOWED);
	exact_prepare(node);
	node->spec.count_needs = node->css.ss.ps.qual != NULL ? GG_HIT_DECIDED : 0;
	node->spec.counts_hits =
		node->counting && (node->spec.count_needs == 0 || (terms->query.flags & GG_REGIONS));
	node->operand_context = CreateExprContext(node->css.ss.ps.state);
	return true;
}

/* An extension can be upgraded under a cached plan, and a parallel worker can lack an adapter. */
bool
probes_prepare(Replay *node)
{
	const CustomScan *plan = (CustomScan *) node->css.ss.ps.plan;
	Relation index = node->spec.index;
	Layout *layout;

	if (index != NULL)
		return node->searchable;
	/* The stock scan was prepared with the rights of whoever began the query, and needs no more. */
	if (node->arguments == NULL && !role_may_evaluate(GetUserId(), replay_expressions(node)))
		return false;
	if (node->arguments == NULL)
		operands_prepare(node);
	/* The stock scan holds the lock. */
	index = index_open(linitial_oid(replay_private(node, REPLAY_INDEX)), NoLock);
	layout = layout_of_index(RelationGetRelid(index), NULL);
	node->spec = (SearchSpec){
		.index = index,
		.heap = node->css.ss.ss_currentRelation,
		.snapshot = node->css.ss.ps.state->es_snapshot,
		.terms.layout = layout,
		.bind = conditions_bind,
		.foresee = rows_foresee,
		.deliver = replay_private(node, REPLAY_ARRAY) != NIL ? array_gather : matches_gather,
		.decline = probe_decline,
		.caller = node,
		.dfs_batch = node->expected_limit > 0,
		.index_only = plan->custom_scan_tlist != NIL,
		.hit_bytes = replay_budget(node, SHARE_HITS),
		.image_bytes = replay_budget(node, SHARE_PRIVATE_IMAGES),
		.view_bytes = replay_budget(node, SHARE_VIEW),
		.caller_bytes_per_hit = sizeof(Match),
		.counts = &node->counts,
	};
	if (layout == NULL)
		return false;
	node->searchable = layout_open(layout, index);
	client_init(&node->client, index, layout);
	if (!node->searchable)
		index_set_flawed(&node->client.key, true);
	return node->searchable = node->searchable && terms_read(node);
}

/* Wide probes can be large, so they are made for only as many rows at a time as their share holds.
 */
static void
probes_reserve(Replay *node, uint32 count, Size boxes)
{
	bool tallied = node->counting || (node->spec.terms.query.flags & GG_REGIONS);
	Size operand_bytes = node->exact != NULL ? sizeof(Operand) : 0;
	Size bytes = boxes * sizeof(GgBox) + operand_bytes + (tallied ? sizeof(GgPairCounts) : 0);
	Size most = replay_budget(node, SHARE_WIDE_PROBES) / bytes + 1;
	MemoryContext before;

	if (node->probe_memory == NULL)
	{
		node->probe_memory =
			AllocSetContextCreate(CurrentMemoryContext, "gpugist probes", ALLOCSET_DEFAULT_SIZES);
		node->memo_memory =
			AllocSetContextCreate(CurrentMemoryContext, "gpugist memos", ALLOCSET_DEFAULT_SIZES);
	}
	MemoryContextReset(node->memo_memory);
	if (count <= node->probe_room)
		return;
	MemoryContextReset(node->probe_memory);
	before = MemoryContextSwitchTo(node->probe_memory);
	node->probe_room = count + count / 8;
	node->made_room =
		bytes <= sizeof(GgBox[2]) ? node->probe_room : (uint32) Min(node->probe_room, most);
	node->probe_space = batch_array(node->made_room * boxes * sizeof(GgBox));
	node->tally_space = tallied ? palloc(node->made_room * sizeof(GgPairCounts)) : NULL;
	if (node->exact != NULL)
		node->exact->operand_space = palloc(node->made_room * operand_bytes);
	node->memos = palloc(node->spec.terms.has_memos ? node->probe_room * sizeof(void *[2]) : 0);
	node->bounds = palloc(node->spec.dfs_batch ? node->probe_room * sizeof(float) : 0);
	node->kinds = palloc(node->probe_room);
	node->ids = palloc(node->probe_room * sizeof(uint32));
	node->ranges = batch_array(node->probe_room * sizeof(MatchRange));
	MemoryContextSwitchTo(before);
}

/* ST_DWithin's condition, for which PostGIS would build a polygon only to have its box read. */
static inline bool
expansion_probe(Replay *node, const Argument *argument, GgShape *shape)
{
	bool no_geometry, no_distance;
	Datum geometry, distance;

	if (argument->expanded == NULL)
		return false;
	geometry = ExecEvalExpr(argument->expanded, node->operand_context, &no_geometry);
	distance = ExecEvalExpr(argument->distance, node->operand_context, &no_distance);
	shape_clear(shape, GG_PLANE);
	return !no_geometry && !no_distance &&
		   point_expand(geometry, DatumGetFloat8(distance), &shape->box);
}

/* Every known operator must accept its operand, or its support function might raise an error. */
ProbeKind
probe_make(Replay *node, GgBox *probe, const void **memos)
{
	const Clauses *terms = &node->spec.terms;
	bool any_null = false, accepted = true;
	GgShape shape;

	if (node->guard != NULL && !ExecQual(node->guard, node->operand_context))
		return PROBE_STOCK;
	probe_begin(terms, probe);
	for (int i = 0; i < terms->condition_count + (terms->order != NULL); i++)
	{
		const Clause *term = &terms->all[i];
		bool null;
		Datum operand;

		if (accepted && expansion_probe(node, &node->arguments[i], &shape))
		{
			probe_add(terms, term, &shape, probe);
			continue;
		}
		operand = operand_value(node, i, &null);
		any_null |= null && term != terms->order;
		accepted &= !null;
		if (!accepted || term->op == NULL)
			continue;
		shape_clear(&shape, term->column->opclass->family);
		accepted = term->op->probe(&term->column->info, operand, &shape) &&
				   (i == 0 || !(shape.flags & GG_SHAPE_NEEDS_MEMO));
		if (accepted)
			probe_add(terms, term, &shape, probe);
		if (accepted && memos != NULL && shape.memo != NULL && (i == 0 || term == terms->order))
			memos[term == terms->order] =
				memcpy(MemoryContextAlloc(node->memo_memory, shape.memo_size), shape.memo,
					   shape.memo_size);
	}
	return any_null ? PROBE_NULL : accepted ? PROBE_BATCHED : PROBE_STOCK;
}

/* What is made for each row is numbered by its row, though there is none for those before `first`.
 */
static void *
from_row(const void *space, uint32 first, Size bytes)
{
	return space == NULL ? NULL : (void *) ((uintptr_t) space - first * bytes);
}

void
probes_make(Replay *node)
{
	const LookAhead *from = node->feed->from;
	Size boxes = clauses_probe_boxes(&node->spec.terms);
	uint32 first = from->next - 1;
	MemoryContext before;

	probes_reserve(node, from->count, boxes);
	before = MemoryContextSwitchTo(node->operand_context->ecxt_per_tuple_memory);

	node->probes = from_row(node->probe_space, first, boxes * sizeof(GgBox));
	node->pair_counts = from_row(node->tally_space, first, sizeof(GgPairCounts));
	if (node->exact != NULL)
	{
		node->exact->operands = from_row(node->exact->operand_space, first, sizeof(Operand));
		exact_begin(node);
	}
	node->made_end = Min(first + node->made_room, from->count);
	memset(&node->kinds[first], PROBE_BATCHED, node->made_end - first);
	/* A cache that is too small forgets its keys, and then repeats are worth searching for. */
	if ((node->flags & REPLAY_CACHED) && node->repeats_run <= node->counts.of[COUNT_PROBES] / 4)
		feed_mark_repeats(node->feed, first, node->made_end, node->kinds, PROBE_REPEAT);
	for (uint32 i = first; i < node->made_end; i++)
	{
		if (node->kinds[i] == PROBE_REPEAT)
			continue;
		CHECK_FOR_INTERRUPTS();
		ResetExprContext(node->operand_context);
		feed_bind(node->feed, i);
		if (node->exact != NULL && !exact_make_room(node, i == first))
		{
			node->made_end = i;
			break;
		}
		node->kinds[i] = probe_make(node, &node->probes[i * boxes],
									node->spec.terms.has_memos ? &node->memos[2 * (Size) i] : NULL);
		if (node->exact != NULL && node->kinds[i] == PROBE_BATCHED)
			exact_probe_make(node, i);
	}
	ResetExprContext(node->operand_context);
	MemoryContextSwitchTo(before);
}
