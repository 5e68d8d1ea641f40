/* From a feed's rows to probes. */
#include "postgres.h"

#include "access/genam.h"
#include "executor/executor.h"
#include "nodes/nodeFuncs.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "executor/replay.h"
#include "search/memory.h"

/* Evaluates one operand for the bound row, in the operand context's memory. */
static inline Datum
operand_value(Replay *node, int which, bool *null)
{
	return ExecEvalExprSwitchContext(node->operands[which], node->operand_context, null);
}

static void
conditions_bind(void *caller, uint32 probe)
{
	Replay *node = caller;
	MemoryContext before = MemoryContextSwitchTo(node->operand_context->ecxt_per_tuple_memory);

	ResetExprContext(node->operand_context);
	feed_bind(node->feed, probe);
	for (int i = 0; i < node->spec.condition_count + (node->spec.order != NULL); i++)
	{
		ScanKey condition = &node->spec.conditions[i];
		bool null;

		condition->sk_argument = operand_value(node, i, &null);
		if (node->toastable[i])
			condition->sk_argument = PointerGetDatum(PG_DETOAST_DATUM(condition->sk_argument));
	}
	MemoryContextSwitchTo(before);
}

static void
condition_prepare(Replay *node, int place, const OpExpr *condition)
{
	SearchSpec *spec = &node->spec;
	Oid family = spec->index->rd_opfamily[0];
	bool orders = place == spec->condition_count;
	int strategy;
	Oid key_type, operand_type;

	get_op_opfamily_properties(condition->opno, family, orders, &strategy, &key_type,
							   &operand_type);
	ScanKeyEntryInitialize(&spec->conditions[place], orders ? SK_ORDER_BY : 0, 1,
						   (StrategyNumber) strategy, operand_type, condition->inputcollid,
						   condition->opfuncid, 0);
	spec->operators[place] =
		(orders ? opclass_distance : opclass_operator)(spec->opclass, family, condition->opno);
	node->operands[place] = ExecInitExpr(lsecond(condition->args), &node->css.ss.ps);
	node->toastable[place] = TypeIsToastable(operand_type);
}

static void
conditions_prepare(Replay *node)
{
	SearchSpec *spec = &node->spec;
	List *conditions = ((CustomScan *) node->css.ss.ps.plan)->custom_exprs;
	const OpExpr *order = replay_private(node, REPLAY_ORDER);
	Size count = list_length(conditions) + 1;
	ListCell *cell;

	spec->condition_count = list_length(conditions);
	spec->conditions = palloc(count * sizeof(ScanKeyData));
	spec->operators = palloc0(count * sizeof(GgOperator *));
	node->operands = palloc(count * sizeof(ExprState *));
	node->toastable = palloc(count * sizeof(bool));
	foreach(cell, conditions)
		condition_prepare(node, foreach_current_index(cell), lfirst(cell));
	if (order != NULL)
		condition_prepare(node, spec->condition_count, order);
	spec->op = (node->flags & REPLAY_WINDOWED) ? spec->operators[0] : NULL;
	spec->order = spec->operators[spec->condition_count];
	node->guard = ExecInitQual(replay_private(node, REPLAY_GUARD), &node->css.ss.ps);
	node->operand_context = CreateExprContext(node->css.ss.ps.state);
}

/* An extension can be upgraded under a cached plan. */
bool
probes_prepare(Replay *node)
{
	const CustomScan *plan = (CustomScan *) node->css.ss.ps.plan;
	Relation index = node->spec.index;

	if (index != NULL)
		return node->spec.opclass != NULL;
	/* The stock scan holds the lock. */
	index = index_open(linitial_oid(replay_private(node, REPLAY_INDEX)), NoLock);
	node->spec = (SearchSpec){
		.index = index,
		.heap = node->css.ss.ss_currentRelation,
		.snapshot = node->css.ss.ps.state->es_snapshot,
		.opclass = opclass_of_index(index, NULL),
		.bind = conditions_bind,
		.deliver = replay_private(node, REPLAY_ARRAY) != NIL ? array_gather : matches_gather,
		.caller = node,
		.dives = node->appetite > 0,
		.index_only = plan->custom_scan_tlist != NIL,
		.hit_bytes = replay_budget(node, SHARE_HITS),
		.image_bytes = replay_budget(node, SHARE_PRIVATE_IMAGES),
		.view_bytes = replay_budget(node, SHARE_VIEW),
		.caller_bytes_per_hit = sizeof(Match),
		.counts = &node->counts,
	};
	if (node->spec.opclass == NULL)
		return false;
	conditions_prepare(node);
	advisor_init(&node->advisor, index, node->spec.opclass);
	return true;
}

static inline Size
probe_boxes(const Replay *node)
{
	return (node->spec.order != NULL) + (node->spec.op != NULL);
}

static void
probes_reserve(Replay *node, uint32 count)
{
	MemoryContext before;

	if (count <= node->probe_room)
		return;
	if (node->probe_memory == NULL)
		node->probe_memory =
			AllocSetContextCreate(CurrentMemoryContext, "gpugist probes", ALLOCSET_DEFAULT_SIZES);
	MemoryContextReset(node->probe_memory);
	before = MemoryContextSwitchTo(node->probe_memory);
	node->probe_room = count + count / 8;
	node->probes = batch_array(node->probe_room * probe_boxes(node) * sizeof(GgBox));
	node->horizons = palloc(node->spec.dives ? node->probe_room * sizeof(float) : 0);
	node->kinds = palloc(node->probe_room);
	node->ids = palloc(node->probe_room * sizeof(uint32));
	node->ranges = batch_array(node->probe_room * sizeof(MatchRange));
	MemoryContextSwitchTo(before);
}

/* Every known operator must accept its operand, or its consistent function might raise an error. */
ProbeKind
probe_make(Replay *node, GgBox *probe)
{
	const SearchSpec *spec = &node->spec;
	GgBox *window = probe + (spec->order != NULL);
	bool null, any_null = false, accepted = true;
	Datum operand;

	if (node->guard != NULL && !ExecQual(node->guard, node->operand_context))
		return PROBE_STOCK;
	for (int i = 0; i < spec->condition_count; i++)
	{
		const GgOperator *op = spec->operators[i];
		GgBox unused;

		operand = operand_value(node, i, &null);
		any_null |= null;
		if (!null && op != NULL)
			accepted &= op->probe(operand, i == 0 && spec->op != NULL ? window : &unused);
	}
	if (spec->order != NULL)
	{
		operand = operand_value(node, spec->condition_count, &null);
		accepted &= !null && spec->order->probe(operand, probe);
	}
	return any_null ? PROBE_NULL : accepted ? PROBE_BATCHED : PROBE_STOCK;
}

void
probes_make(Replay *node)
{
	const LookAhead *from = node->feed->from;
	Size boxes = probe_boxes(node);
	MemoryContext before;

	probes_reserve(node, from->count);
	before = MemoryContextSwitchTo(node->operand_context->ecxt_per_tuple_memory);
	for (uint32 i = from->next - 1; i < from->count; i++)
	{
		CHECK_FOR_INTERRUPTS();
		ResetExprContext(node->operand_context);
		feed_bind(node->feed, i);
		node->kinds[i] = probe_make(node, &node->probes[i * boxes]);
	}
	MemoryContextSwitchTo(before);
}
