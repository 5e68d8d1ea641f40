/* The tree scan node (tree_spec.h): gives each outer row to a tree or to the stock scan. */
#include "postgres.h"

#include "access/xact.h"
#include "commands/explain.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "utils/ruleutils.h"
#include "utils/snapmgr.h"

#include "compat.h"
#include EXPLAIN_HEADER
#include EXPLAIN_STATE_HEADER
#include "common/attempt.h"
#include "executor/feed.h"
#include "executor/nodes.h"
#include "executor/report.h"
#include "executor/tree_pacing.h"
#include "executor/tree_ranking.h"
#include "refine/stand_in.h"

/* The first pass in a whole part is short, so that it tells early what a probe costs. */
#define FIRST_SPAN 64
#define SPAN_GROWTH 16
#define FILL 0.75 /* the share of its memory that a pass aims to take */

/* Where the rows of the current probe come from. */
typedef enum Position
{
	AT_START, /* that is still to be found out */
	AT_MATCHES,
	AT_RANKING,
	AT_STOCK
} Position;

typedef struct TreeScan
{
	CustomScanState css;
	const TreeScanSpec *spec;
	PlanState *index_scan; /* see TreeScanSpec.replaces_index; or NULL */
	ExprState *limit_count, *limit_offset;
	RowStore layout; /* of the rows that are kept; it holds none itself */
	TreeKeys keys;
	Ranking ranking;
	TreePacing pacing;
	ScanCounters counts;
	Report report;

	ParamExecData *link; /* to the feed that is at work; NULL if it has none to follow */
	Feed *feed;
	uint64 runs;

	/* What is known of the source. */
	bool was_read_whole, is_large, is_unusable;

	/* The last pass, which is for these rows of an outer batch if `batch` is not 0. */
	TreePass *pass;
	uint64 batch;
	uint32 first_row;
	uint32 span; /* the most probes for the next */

	/* The current probe. */
	Position position;
	StockReason refusal;
	CandidateSpan left;

	/* The current probe's stock scan, if that is timed; else `began` is 0. */
	double began, seconds;
	uint64 rejected;
	uint64 returned, returned_in_time; /* its rows, and those within `seconds` */
} TreeScan;

/*
 * The expressions come before the source, so that they expect no one type of slot from it.  A
 * nested loop with parameters does not tell its inner side that it will be read again.
 */
static void
tree_scan_begin(CustomScanState *state, EState *estate, int flags)
{
	TreeScan *node = (TreeScan *) state;
	CustomScan *plan = (CustomScan *) state->ss.ps.plan;
	const TreeScanSpec *spec = node->spec = plan_spec(&plan->scan.plan);

	tree_keys_init(&node->keys, spec, &state->ss.ps);
	if (spec->of_join)
	{
		state->ss.ps.resultopsset = true;
		state->ss.ps.resultopsfixed = false;
	}
	if (spec->distance != NULL)
		ranking_init(&node->ranking, spec, &state->ss);
	node->limit_count = ExecInitExpr(spec->limit_count, &state->ss.ps);
	node->limit_offset = ExecInitExpr(spec->limit_offset, &state->ss.ps);
	outerPlanState(state) =
		ExecInitNode(outerPlan(plan), estate, spec->of_join ? flags | EXEC_FLAG_REWIND : flags);
	if (spec->replaces_index)
	{
		node->index_scan = ExecInitNode(linitial(plan->custom_plans), estate, flags);
		state->custom_ps = list_make1(node->index_scan);
	}
	/* EvalPlanQual has a copy of the query's parameters, whose links must not be followed. */
	if (spec->link != NO_FEED && estate->es_epq_active == NULL)
		node->link = &estate->es_param_exec_vals[spec->link];
	node->pacing = tree_pacing_make(spec);
	node->span = FIRST_SPAN;
	rows_init(&node->layout, state->ss.ss_ScanTupleSlot->tts_tupleDescriptor, spec->columns);
	slot_blank(state->ss.ss_ScanTupleSlot);
	state->ss.ps.ps_ExprContext->ecxt_scantuple = state->ss.ss_ScanTupleSlot;
	report_begin(&node->counts, estate);
}

static bool
refuse(TreeScan *node, StockReason reason)
{
	node->refusal = reason;
	return false;
}

static int64
limit_part(const TreeScan *node, ExprState *value, int64 if_null)
{
	bool null = true;
	Datum count =
		value != NULL ? ExecEvalExprSwitchContext(value, node->css.ss.ps.ps_ExprContext, &null) : 0;

	return null ? if_null : Min(DatumGetInt64(count), MOST_KEPT);
}

/* The Limit above has evaluated the same expressions, and has refused a negative value. */
static uint32
rows_wanted(const TreeScan *node)
{
	if (node->limit_count == NULL)
		return 1;
	return (uint32) Max(limit_part(node, node->limit_count, MOST_KEPT) +
							limit_part(node, node->limit_offset, 0),
						1);
}

/*
 * Returns the feed if its batch has the current probe, or else NULL.  If the node followed feeds
 * that take turns row by row, it would search each batch over and over.
 */
static Feed *
feed_at_probe(TreeScan *node)
{
	Feed *feed = node->feed;

	if (node->link != NULL && (feed == NULL || feed->buffer->next == feed->buffer->count))
		feed = node->feed = (Feed *) DatumGetPointer(node->link->value);
	return feed != NULL && feed->buffer->batched && feed->buffer->next > 0 &&
				   (feed->of_join || feed_is_current(feed))
			   ? feed
			   : NULL;
}

static bool
pass_has_probe(const TreeScan *node, const Feed *feed)
{
	return feed != NULL && node->batch == feed->buffer->batch &&
		   feed->buffer->next - 1 - node->first_row < node->pass->request.count &&
		   (node->spec->distance == NULL || !ranking_wants_more(&node->ranking, node->pass));
}

/* Will the node be run for every row of the feed's batch? */
static bool
feed_is_sure(const TreeScan *node, const Feed *feed)
{
	return node->spec->certain && feed->certain && feed->buffer->eager;
}

static bool
runs_often(const TreeScan *node)
{
	return node->feed != NULL &&
		   (batching_mode != MODE_AUTO || feed_is_used_often(node->feed, node->runs));
}

/* Reading all of the source must raise no error, nor take a lock, that the stock scan would not. */
static bool
reading_is_lawful(const TreeScan *node, PassRequest *request)
{
	const TreeScanSpec *spec = node->spec;
	bool stock_reads_all = spec->reads_all || node->was_read_whole;

	if (node->pass != NULL && node->pass->part.is_whole)
		return true;
	if ((!stock_reads_all && (spec->source_may_fail || IsolationIsSerializable())) ||
		!tree_argument_is_ready(&node->keys, &spec->key))
		return false;
	request->attempts_keys = spec->key.may_fail && spec->key.may_try && attempt_is_possible();
	return request->attempts_keys || !spec->key.may_fail || (spec->is_reached && stock_reads_all);
}

/* Nor must making the probe of the row that is bound, or with a feed those of the rows after it. */
static bool
probing_is_lawful(const TreeScan *node, const Feed *feed, PassRequest *request)
{
	const TreeScanSpec *spec = node->spec;

	request->attempts_probes = false;
	if (spec->is_reached && (feed == NULL || feed_is_sure(node, feed)))
		return true;
	request->attempts_probes = spec->operand.may_fail;
	return tree_argument_is_ready(&node->keys, &spec->operand) &&
		   (!spec->operand.may_fail || (spec->operand.may_try && attempt_is_possible()));
}

/* Not before now, as it prepares large shapes that a few stock probes would only have read. */
static void
pass_prepare(TreeScan *node)
{
	const TreeScanSpec *spec = node->spec;
	int sharers = node->feed != NULL ? node->feed->buffer->spec->replay_count : 1;

	node->pass = tree_pass_create(&node->keys, &node->css.ss, Max(sharers, spec->siblings + 1),
								  &node->counts);
	if (OidIsValid(spec->function) && spec->distance == NULL && IsA(spec->key.value, Var) &&
		node->css.ss.ps.qual != NULL)
		stand_in_install(node->css.ss.ps.qual, spec->function, spec->key_argument, false,
						 &node->counts);
}

static void
pass_learn(TreeScan *node, PassStatus status, double seconds)
{
	const TreePass *pass = node->pass;
	double count = pass->request.count;

	node->is_unusable = status == PASS_UNUSABLE;
	if (status == PASS_DONE)
		node->span = (uint32) Min(Max(count * FILL / Max(pass->fill, 1e-9), 1),
								  Min(Max(count, node->span) * SPAN_GROWTH, pass->most_probes));
	else if (status == PASS_TOO_LARGE)
		node->span = pass->request.outer == NULL ? MOST_BATCH_SIZE : 1;
	node->is_large |= status != PASS_LATE && !pass->part.is_whole;
	if (status == PASS_DONE)
		tree_pacing_learn_pass(&node->pacing,
							   (PassCost){pass->load_seconds, seconds - pass->load_seconds,
										  !pass->part.is_whole, pass->request.count,
										  pass->candidate_count});
	else
		tree_pacing_learn_failure(&node->pacing, seconds);
}

/* Sets the request's rows and its deadline.  Returns false if it would not pay. */
static bool
pass_size(TreeScan *node, const Feed *feed, PassRequest *request)
{
	bool is_loaded = node->pass != NULL && node->pass->part.is_whole;
	uint32 left = feed != NULL ? feed->buffer->count - feed->buffer->next + 1 : 1;
	double allowance;

	request->count = node->is_large ? Min(left, node->span) : left;
	request->most_if_whole = node->span;
	request->deadline = INFINITY;
	if (feed != NULL)
		request->probes_to_come =
			buffer_rows_to_come(feed->buffer, feed->buffer->next - 1 + Min(left, node->span));
	if (batching_mode != MODE_AUTO)
		return true;
	allowance =
		tree_pacing_allowance(&node->pacing, Min(left, node->span),
							  feed != NULL && feed_is_sure(node, feed) ? request->count : 0);
	if (allowance == 0 && is_loaded)
		node->span = Min(node->span, FIRST_SPAN);
	request->deadline = allowance > 0 ? clock_seconds() + allowance : 0;
	return allowance > 0;
}

/* Runs a pass that starts with the current probe, if that is lawful and pays. */
static pg_noinline bool
pass_run(TreeScan *node, Feed *feed, uint32 wanted)
{
	PassRequest request = {0};
	OuterRows rows;
	PassStatus status;
	double began;

	if (batching_mode == MODE_AUTO && !tree_pacing_favours_search(&node->pacing))
		return refuse(node, STOCK_CHEAPER);
	if (runs_often(node))
		buffer_ask(node->feed->buffer);
	if (feed != NULL && (!runs_often(node) || !probing_is_lawful(node, feed, &request)))
		feed = NULL;
	if (feed == NULL && node->is_large)
		return refuse(node, STOCK_MEMORY);
	if (!reading_is_lawful(node, &request) || !probing_is_lawful(node, feed, &request))
		return refuse(node, STOCK_UNLAWFUL);
	if (!pass_size(node, feed, &request))
		return refuse(node, STOCK_CHEAPER);
	began = clock_seconds();
	if (node->pass == NULL)
		pass_prepare(node);
	if (node->spec->distance != NULL)
		request.keep = ranking_choose_keep(&node->ranking, node->pass, wanted);
	if (feed != NULL)
	{
		node->first_row = feed->buffer->next - 1;
		rows = feed_rows(feed, node->first_row);
		request.outer = &rows;
	}
	status = tree_pass_run(node->pass, request);
	if (feed != NULL)
		feed_bind_current(feed);
	node->batch = feed != NULL && status == PASS_DONE ? feed->buffer->batch : 0;
	pass_learn(node, status, clock_seconds() - began);
	return status == PASS_DONE || refuse(node, status == PASS_LATE        ? STOCK_CHEAPER
											   : status == PASS_TOO_LARGE ? STOCK_MEMORY
																		  : STOCK_VALUE);
}

/* Finds the current probe's rows in a tree.  Returns false if it is for the stock scan. */
static bool
probe_answer(TreeScan *node)
{
	const EState *estate = node->css.ss.ps.state;
	Feed *feed = feed_at_probe(node);
	uint32 wanted = rows_wanted(node), probe;
	ProbeKind kind;

	if (batching_mode == MODE_OFF || !IsMVCCSnapshot(estate->es_snapshot) ||
		estate->es_epq_active != NULL)
		return refuse(node, STOCK_UNLAWFUL);
	if (node->is_unusable || wanted >= MOST_KEPT)
		return refuse(node, STOCK_VALUE);
	if (!pass_has_probe(node, feed) && !pass_run(node, feed, wanted))
		return false;
	probe = node->batch != 0 ? feed->buffer->next - 1 - node->first_row : 0;
	kind = node->pass->kinds[probe];
	if (kind == PROBE_STOCK || kind == PROBE_PIECES)
		return refuse(node, kind == PROBE_STOCK ? STOCK_VALUE : STOCK_MEMORY);
	node->ranking.further_seconds = 0;
	node->position = node->spec->distance != NULL ? AT_RANKING : AT_MATCHES;
	node->left.count = 0;
	if (node->position == AT_RANKING && !ranking_open(&node->ranking, node->pass, probe, wanted))
		return refuse(node, STOCK_RESUMED);
	if (node->position == AT_MATCHES && kind != PROBE_NULL &&
		!tree_pass_matches(node->pass, probe,
						   batching_mode == MODE_AUTO ? tree_pacing_most_matches(&node->pacing)
													  : PG_UINT32_MAX,
						   &node->left))
		return refuse(node, STOCK_CHEAPER);
	tree_pacing_note_answer(&node->pacing, node->left.count, node->ranking.further_seconds);
	return true;
}

/* An index scan that is batched counts its own probes. */
static void
probe_open(TreeScan *node)
{
	if (node->began > 0)
		tree_pacing_learn_stock(&node->pacing, node->seconds * (double) node->returned /
												   (double) node->returned_in_time);
	if (node->began > 0 && node->index_scan == NULL)
		tree_pacing_learn_rows(&node->pacing, node->rejected + node->returned);
	node->began = 0;
	node->returned = node->rejected = 0;
	node->runs++;
	if (probe_answer(node))
	{
		node->counts.of[COUNT_PROBES]++;
		return;
	}
	if (node->index_scan == NULL || !IsA(node->index_scan, CustomScanState))
	{
		node->counts.of[COUNT_PROBES]++;
		counters_add_stock_probes(&node->counts, node->refusal, 1);
	}
	node->position = AT_STOCK;
	if (batching_mode == MODE_AUTO && tree_pacing_times_stock(&node->pacing))
		node->began = clock_seconds();
	ExecReScan(node->index_scan != NULL ? node->index_scan : outerPlanState(node));
}

static inline bool
row_passes(TreeScan *node, TupleTableSlot *row)
{
	PlanState *plan = &node->css.ss.ps;

	ResetExprContext(plan->ps_ExprContext);
	plan->ps_ExprContext->ecxt_outertuple = row;
	if (ExecQual(plan->qual, plan->ps_ExprContext))
		return true;
	InstrCountFiltered1(plan, 1);
	return false;
}

static inline TupleTableSlot *
row_project(TreeScan *node)
{
	ProjectionInfo *projection = node->css.ss.ps.ps_ProjInfo;

	return projection != NULL ? ExecProject(projection) : node->css.ss.ss_ScanTupleSlot;
}

static TupleTableSlot *
source_row_next(TreeScan *node)
{
	for (;; node->rejected++)
	{
		TupleTableSlot *row = ExecProcNode(outerPlanState(node));

		if (TupIsNull(row))
			break;
		if (node->spec->of_join)
			return row;
		if (row_passes(node, row))
		{
			columns_pass(&node->layout, row, node->css.ss.ss_ScanTupleSlot);
			return row_project(node);
		}
	}
	node->was_read_whole = true;
	return NULL;
}

/*
 * An index scan computes its distance, and so has the virtual slot that the parent expects.  The
 * parent may stop at any row, but reading the clock for each would take too long.
 */
static TupleTableSlot *
stock_row_next(TreeScan *node)
{
	TupleTableSlot *row;

	TIMED(&node->counts.clock, TIME_STOCK,
		  row = node->index_scan != NULL ? ExecProcNode(node->index_scan) : source_row_next(node));
	Assert(TupIsNull(row) || TTS_IS_VIRTUAL(row) || node->spec->of_join);
	node->returned++;
	if (node->began > 0 && (TupIsNull(row) || (node->returned & (node->returned - 1)) == 0))
	{
		node->seconds = clock_seconds() - node->began;
		node->returned_in_time = node->returned;
	}
	return row;
}

/* A stand-in counts the pairs that it is given. */
static TupleTableSlot *
match_next(TreeScan *node)
{
	TupleTableSlot *slot = node->css.ss.ss_ScanTupleSlot;
	uint64 *counts = node->counts.of;

	while (node->left.count > 0)
	{
		uint64 judged = counts[COUNT_KERNEL_PAIRS] + counts[COUNT_EXACT_PAIRS];
		bool passes;

		CHECK_FOR_INTERRUPTS();
		row_load(&node->layout, node->left.items++->row, slot);
		node->left.count--;
		TIMED(&node->counts.clock, TIME_EXACT, passes = row_passes(node, slot));
		counts[COUNT_EXACT_PAIRS] +=
			judged == counts[COUNT_KERNEL_PAIRS] + counts[COUNT_EXACT_PAIRS];
		if (passes)
			return row_project(node);
	}
	return NULL;
}

static TupleTableSlot *
tree_scan_next(CustomScanState *state)
{
	TreeScan *node = (TreeScan *) state;

	if (node->position == AT_START)
		probe_open(node);
	return node->position == AT_STOCK     ? stock_row_next(node)
		   : node->position == AT_MATCHES ? match_next(node)
										  : ranking_next(&node->ranking);
}

static void
tree_scan_rescan(CustomScanState *state)
{
	TreeScan *node = (TreeScan *) state;

	node->position = AT_START;
	if (node->index_scan != NULL && state->ss.ps.chgParam != NULL)
		UpdateChangedParamSet(node->index_scan, state->ss.ps.chgParam);
}

static void
tree_scan_end(CustomScanState *state)
{
	TreeScan *node = (TreeScan *) state;

	report_publish(&node->report, &node->counts);
	ExecEndNode(node->index_scan);
	ExecEndNode(outerPlanState(state));
}

static Size
tree_scan_shared_size(CustomScanState *state, ParallelContext *context)
{
	return report_shared_size();
}

static void
tree_scan_shared_init(CustomScanState *state, ParallelContext *context, void *shared)
{
	((TreeScan *) state)->report.shared = report_shared_init(shared, state->pscan_len);
}

static void
tree_scan_shared_attach(CustomScanState *state, shm_toc *toc, void *shared)
{
	((TreeScan *) state)->report.shared = shared;
}

/* The shared memory goes away after this. */
static void
tree_scan_shutdown(CustomScanState *state)
{
	TreeScan *node = (TreeScan *) state;

	if (node->report.shared != NULL)
		report_exchange(&node->report, &node->counts);
}

static void
tree_scan_explain(CustomScanState *state, List *ancestors, ExplainState *es)
{
	const TreeScan *node = (TreeScan *) state;
	const TreeScanSpec *spec = node->spec;
	List *context = set_deparse_context_plan(es->deparse_cxt, state->ss.ps.plan, ancestors);

	ExplainPropertyText("Tree Key",
						deparse_expression((Node *) spec->key.value, context, true, false), es);
	if (spec->distance != NULL)
		ExplainPropertyText("Nearest By",
							deparse_expression((Node *) spec->distance, context, true, false), es);
	if (!es->analyze)
		return;
	ExplainPropertyUInteger("Trees Built", NULL,
							node->pass != NULL ? node->pass->part.trees_built : 0, es);
	report_explain(&node->counts, &state->ss.ps, true, es);
}

static Node *
tree_scan_create(CustomScan *plan)
{
	static const CustomExecMethods methods = {
		.CustomName = "GpuGistTreeScan",
		.BeginCustomScan = tree_scan_begin,
		.ExecCustomScan = tree_scan_next,
		.EndCustomScan = tree_scan_end,
		.ReScanCustomScan = tree_scan_rescan,
		.EstimateDSMCustomScan = tree_scan_shared_size,
		.InitializeDSMCustomScan = tree_scan_shared_init,
		.InitializeWorkerCustomScan = tree_scan_shared_attach,
		.ShutdownCustomScan = tree_scan_shutdown,
		.ExplainCustomScan = tree_scan_explain,
	};
	TreeScan *node = (TreeScan *) newNode(sizeof(TreeScan), T_CustomScanState);

	node->css.methods = &methods;
	return (Node *) node;
}

const CustomScanMethods tree_scan_methods = {"GpuGistTreeScan", tree_scan_create};
