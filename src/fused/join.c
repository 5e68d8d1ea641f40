#include "postgres.h"

#include "access/sysattr.h"
#include "executor/executor.h"
#include "executor/nodeHash.h"
#include "miscadmin.h"
#include "optimizer/optimizer.h"
#include "storage/ipc.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "device/link.h"
#include "engine/join_search.h"
#include "fused/budget.h"
#include "fused/first_rows.h"
#include "fused/groups.h"
#include "fused/join.h"
#include "fused/round.h"
#include "fused/srids.h"
#include "fused/verdicts.h"
#include "fused/wide_matches.h"
#include "fused/wide_nearest.h"

/* So many pairs may wait for the host while devices work. */
#define MOST_WAITING 65536

#define ROWS_AHEAD 6

typedef enum Stage
{
	STAGE_START,
	STAGE_ADVANCE, /* to the next chunk of the side in `advancing` */
	STAGE_PREPARE,
	STAGE_SEARCH,
	STAGE_LONE_ROWS,
	STAGE_END
} Stage;

struct FusedJoin
{
	CustomScanState *node;
	const FusedSpec *spec;
	ScanCounters *counts;
	Side sides[GG_SIDES];
	uint32 outer;
	Program *program;
	Groups *groups; /* NULL if it returns rows */
	Judge judge;

	/* These last from a start to the next. */
	MemoryContext scan_memory;
	Condition condition;
	ExprContext *lookup_context;
	CostClient client;

	Stage stage;
	bool is_paced;
	uint32 advancing;
	bool inner_is_due;   /* it must advance after the outer side */
	bool returns_groups; /* before it goes on with the stage */
	uint8 *marks;        /* of the outer chunk's rows */

	/* The round under way. */
	MemoryContext round_memory;
	JoinJob job;
	JoinRun *run;
	WideRound *wide;     /* which a wide join has in place of that */
	JoinSearch *resumed; /* of a probe that a device gave up; NULL until there is one */
	uint32 next_lone;
	GgJoinPair loaded; /* in the scan tuple */

	/* A stack of the pairs that the host must take one by one, with no device at work. */
	GgJoinPair *waiting;
	uint32 waiting_count, waiting_room;
};

static Bitmapset *
outputs_find(const CustomScan *plan)
{
	List *readers = list_make5(plan->scan.plan.targetlist, plan->scan.plan.qual,
							   list_nth(plan->custom_exprs, FUSED_FILTER),
							   list_nth(plan->custom_exprs, FUSED_ARGUMENTS),
							   list_nth(plan->custom_exprs, FUSED_AGGREGATE_FILTERS));
	Bitmapset *outputs = NULL;
	ListCell *cell;

	readers = lappend(readers, list_nth(plan->custom_exprs, FUSED_COMPUTED));
	foreach(cell, pull_var_clause((Node *) readers, PVC_RECURSE_AGGREGATES))
		outputs = bms_add_member(outputs, lfirst_node(Var, cell)->varattno);
	return outputs;
}

/* The scan filters come last, as the planner has compiled the rest and knows that it fits. */
FusedJoin *
fused_join_create(CustomScanState *node, const FusedSpec *spec, ScanCounters *counts)
{
	const CustomScan *plan = (CustomScan *) node->ss.ps.plan;
	TupleTableSlot *scan_tuple = node->ss.ss_ScanTupleSlot;
	FusedJoin *join = palloc(sizeof(FusedJoin));
	bool filters_all;

	*join = (FusedJoin){node, spec, counts,
						.outer = spec->type == FUSED_INNER ? GG_PROBE_SIDE : spec->kept_side,
						program_create(spec)};
	if (spec->aggregates)
		join->groups = groups_compile(join->program, plan->custom_scan_tlist,
									  list_nth(plan->custom_exprs, FUSED_ARGUMENTS),
									  list_nth(plan->custom_exprs, FUSED_AGGREGATE_FILTERS));
	if (spec->aggregates && join->groups == NULL)
		elog(ERROR, "gpugist cannot fuse the aggregates that it planned");
	filters_all =
		program_add_pair_filter(join->program, list_nth(plan->custom_exprs, FUSED_FILTER));
	for (uint32 side = 0; side < GG_SIDES; side++)
	{
		side_open(&join->sides[side], side, spec, list_nth(node->custom_ps, (int) side),
				  list_nth(plan->custom_exprs, FUSED_KEYS), outputs_find(plan),
				  scan_tuple->tts_tupleDescriptor, !spec->aggregates || !filters_all, counts);
		side_compile(&join->sides[side], join->program);
	}
	judge_open(&join->judge, node, spec, join->sides, counts);
	memset(scan_tuple->tts_isnull, true, scan_tuple->tts_tupleDescriptor->natts);
	join->lookup_context = CreateExprContext(node->ss.ps.state);
	join->scan_memory =
		AllocSetContextCreate(CurrentMemoryContext, "gpugist join", ALLOCSET_DEFAULT_SIZES);
	join->round_memory =
		AllocSetContextCreate(CurrentMemoryContext, "gpugist round", ALLOCSET_DEFAULT_SIZES);
	if (join->groups != NULL)
		groups_start(join->groups, groups_budget());
	return join;
}

void
fused_join_pace(FusedJoin *join)
{
	join->is_paced |= join->stage == STAGE_START;
}

Side *
fused_join_side(FusedJoin *join, uint32 side)
{
	return &join->sides[side];
}

bool
fused_join_filters_on_host(const FusedJoin *join)
{
	return join->program->join->flags & GG_JOIN_HOST_FILTER;
}

bool
fused_join_has_build_row(const FusedJoin *join)
{
	return join->loaded.build != GG_NO_ROW;
}

bool
fused_join_distance(FusedJoin *join, double *distance)
{
	return judge_distance(&join->judge, join->condition.reader, join->job.join, join->loaded,
						  distance);
}

static NullableDatum
argument_evaluate(const FusedJoin *join, FusedExpression which)
{
	Expr *argument = list_nth(((CustomScan *) join->node->ss.ps.plan)->custom_exprs, which);
	NullableDatum value = {BoolGetDatum(true)};

	if (argument != NULL && join->spec->test != GG_TEST_NEAREST)
		value.value = ExecEvalExprSwitchContext(ExecInitExpr(argument, NULL), join->lookup_context,
												&value.isnull);
	return value;
}

static void
side_next(FusedJoin *join, uint32 side)
{
	HolderBytes most = chunk_budget(side, side_bytes(&join->sides[GG_BUILD_SIDE]).shared);
	const Side *other = &join->sides[1 - side];
	SharedRuns *shared = join->sides[GG_PROBE_SIDE].shared;
	ChunkRequest request = {
		join->program,
		&join->condition,
		join->lookup_context,
		most,
		.meets_points =
			other->chunk.kinds != 0 ? other->chunk.kinds & 1u << GG_KEY_POINT : other->has_points,
		.takes_one_row = join->is_paced && side == GG_PROBE_SIDE && other->chunk.is_first &&
						 other->chunk.is_last,
		.next_to_image = side == GG_BUILD_SIDE && shared != NULL ? &shared->next_to_image : NULL};

	/* The nearest of one chunk are not those of all. */
	if (side == GG_BUILD_SIDE && join->spec->test == GG_TEST_NEAREST)
		request.most = (HolderBytes){MaxAllocHugeSize, MaxAllocHugeSize};
	side_advance(&join->sides[side], &request);
	if (side == GG_BUILD_SIDE && join->spec->test == GG_TEST_NEAREST &&
		!join->sides[side].chunk.is_last)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("a table has grown too large for the gpugist join that was planned for its "
					   "nearest rows"),
				errhint("Run ANALYZE, or set gpugist.enable_join to off."));
	if (join->groups != NULL)
		groups_meet_chunk(join->groups, &join->sides[side]);
	if (side == join->outer && join->spec->type != FUSED_INNER)
		join->marks = MemoryContextAllocZero(join->sides[side].chunk.memory,
											 join->sides[side].chunk.row_count + 1);
}

/* The build side comes first, as what it leaves of the cache is for the probe side. */
static void
stage_start(FusedJoin *join)
{
	MemoryContext before = MemoryContextSwitchTo(join->scan_memory);
	const CustomScan *plan = (CustomScan *) join->node->ss.ps.plan;
	GgJoin *settings = join->program->join;
	const FusedSpec *spec = join->spec;
	FusedType type = spec->type;

	if (join->is_paced)
		side_take_child_rows(&join->sides[GG_PROBE_SIDE], join->program);
	if (!sides_may_join(join->sides, join->outer))
	{
		join->stage = STAGE_END;
		MemoryContextSwitchTo(before);
		return;
	}
	settings->flags = (settings->flags & GG_JOIN_HOST_FILTER) |
					  (type != FUSED_INNER ? GG_JOIN_MARKS(join->outer) : 0) |
					  (type == FUSED_SEMI || type == FUSED_ANTI ? GG_JOIN_ONLY_MARKS : 0);
	condition_open(&join->condition, join->spec,
				   join->node->ss.ss_ScanTupleSlot->tts_tupleDescriptor,
				   (ConditionArguments){argument_evaluate(join, FUSED_DISTANCE),
										argument_evaluate(join, FUSED_ON_SPHEROID),
										list_nth(plan->custom_exprs, FUSED_DISTANCE) != NULL,
										spec->is_wide && !OidIsValid(spec->index)
											? side_first_key(&join->sides[GG_BUILD_SIDE])
											: (NullableDatum){0, true}},
				   settings);
	program_bind(join->program, join->lookup_context);
	if (OidIsValid(spec->index))
		client_init_join(&join->client, spec->index, get_rel_name(spec->index));
	else
		client_init_join(&join->client, Max(spec->function, spec->operator), strVal(spec->alias));
	probe_side_sample(&join->sides[GG_PROBE_SIDE], &join->condition);
	MemoryContextSwitchTo(before);
	side_next(join, GG_BUILD_SIDE);
	join->stage = STAGE_ADVANCE;
	join->advancing = GG_PROBE_SIDE;
	join->inner_is_due = false;
}

static void
advance_begin(FusedJoin *join, uint32 side)
{
	join->stage = STAGE_ADVANCE;
	join->advancing = side;
	join->returns_groups = join->groups != NULL && groups_outlast_no_chunk(join->groups, side);
}

static void
stage_advance(FusedJoin *join)
{
	side_next(join, join->advancing);
	if (join->inner_is_due)
		advance_begin(join, 1 - join->outer);
	else
	{
		join->stage = STAGE_PREPARE;
		join->returns_groups = join->groups != NULL && !groups_fit(join->groups);
	}
	join->inner_is_due = false;
}

static WideRound *
wide_begin(FusedJoin *join)
{
	WideRequest request = {
		join->condition.wide,
		join->sides,
		&join->job,
		list_nth(((CustomScan *) join->node->ss.ps.plan)->custom_exprs, FUSED_OPERAND),
		join->judge.context,
		&join->client,
		join->counts};

	return join->spec->test == GG_TEST_NEAREST ? wide_nearest_begin(&request)
											   : wide_matches_begin(&request);
}

static void
stage_prepare(FusedJoin *join)
{
	MemoryContext before = MemoryContextSwitchTo(join->round_memory);

	MemoryContextReset(join->round_memory);
	join->job = round_prepare(join->sides, join->program, &join->condition);
	if (join->groups != NULL)
		groups_prepare(join->groups, join->sides, join->job.join);
	join->job.marks = join->marks;
	join->job.pair_bytes = pairs_budget();
	if (join->spec->is_wide)
		join->wide = wide_begin(join);
	else
		join->run = join_run_begin(&join->job, &join->client, join->counts);
	join->resumed = NULL;
	join->waiting = palloc((join->waiting_room = 2 * JOIN_BATCH) * sizeof(GgJoinPair));
	join->waiting_count = join->next_lone = 0;
	join->stage = STAGE_SEARCH;
	MemoryContextSwitchTo(before);
}

/* Folds the matches that it can, and has the other pairs wait. */
static void
pairs_take(FusedJoin *join, GgJoinPair *pairs, uint32 count)
{
	uint32 matches = 0, flags = 0;

	for (uint32 i = 0; i < count; i++)
		flags |= pairs[i].probe;
	if (!(flags & GG_PAIR_OPEN))
		matches = count;
	if (join->waiting_count + count > join->waiting_room)
		join->waiting = repalloc(join->waiting, (join->waiting_room *= 2) * sizeof(GgJoinPair));
	for (uint32 i = matches; i < count; i++)
		if (join->groups == NULL || (pairs[i].probe & GG_PAIR_OPEN))
			join->waiting[join->waiting_count++] = pairs[i];
		else
			pairs[matches++] = pairs[i];
	if (join->groups != NULL)
		matches = groups_fold(join->groups, join->job.join, pairs, matches);
	memcpy(join->waiting + join->waiting_count, pairs, matches * sizeof(GgJoinPair));
	join->waiting_count += matches;
}

/* While a device works, decides the open pairs that need no row.  Returns how many pairs are left.
 */
static uint32
pairs_retry(FusedJoin *join, GgJoinPair *pairs, uint32 count)
{
	uint32 kept = 0;

	if (join->marks != NULL || !join_run_is_asking(join->run))
		return count;
	for (uint32 i = 0; i < count; i++)
	{
		GgJoinPair pair = pairs[i];
		uint8 kinds[GG_SIDES];
		GgVerdict verdict =
			(pair.probe & (GG_TEST_OPEN | GG_SEARCH_OPEN)) == GG_TEST_OPEN
				? join_pair_retry(join->job.join, join->condition.distance, &pair, kinds)
				: GG_DOUBTFUL;

		CHECK_FOR_INTERRUPTS();
		join->counts->of[COUNT_KERNEL_PAIRS] += verdict != GG_DOUBTFUL;
		pairs[kept] =
			verdict == GG_CERTAIN ? (GgJoinPair){pair.probe & ~GG_TEST_OPEN, pair.build} : pairs[i];
		kept += verdict != GG_MISS;
	}
	return kept;
}

static bool
must_pause(const FusedJoin *join)
{
	return join->waiting_count >=
			   (join->groups != NULL && join_run_is_asking(join->run) ? MOST_WAITING : 1) ||
		   (join->groups != NULL && !groups_have_room(join->groups));
}

/* Runs the job until it is over or the host has work, and returns with no device at work. */
static JoinNews
run_advance(FusedJoin *join)
{
	for (;;)
	{
		JoinResults results;
		JoinNews news = join_run_next(join->run, must_pause(join), &results);

		CHECK_FOR_INTERRUPTS();
		if (news == JOIN_HAS_TABLE)
			groups_merge(join->groups, join->job.join, results.table);
		else if (news == JOIN_HAS_PAIRS)
			pairs_take(join, results.pairs, pairs_retry(join, results.pairs, results.count));
		else
			return news;
	}
}

static JoinNews
wide_advance(FusedJoin *join)
{
	GgJoinPair pairs[JOIN_BATCH];

	if (join->wide->is_over)
		return JOIN_IS_OVER;
	pairs_take(join, pairs, join->wide->next(join->wide, pairs));
	return JOIN_IS_PAUSED;
}

static void
round_end(FusedJoin *join)
{
	const Chunk *inner = &join->sides[1 - join->outer].chunk;
	bool inner_is_whole = inner->is_first && inner->is_last;
	bool keeps_lone_rows = join->spec->type == FUSED_LEFT || join->spec->type == FUSED_ANTI;

	if (!inner->is_last)
		advance_begin(join, 1 - join->outer);
	else if (join->sides[join->outer].chunk.is_last ||
			 (inner_is_whole && inner->row_count == 0 && !keeps_lone_rows))
	{
		join->stage = STAGE_END;
		join->returns_groups = join->groups != NULL;
	}
	else
	{
		advance_begin(join, join->outer);
		join->inner_is_due = !inner_is_whole;
	}
}

/* This comes last, as PostgreSQL would have returned some rows before it met the error. */
static void
round_check_srids(FusedJoin *join)
{
	MemoryContext before = MemoryContextSwitchTo(join->round_memory);
	bool stops = join->job.join->flags & GG_JOIN_ONLY_MARKS;

	if (join->condition.srid_reader != NULL && !join->condition.is_null)
		srids_check(&join->judge, join->condition.srid_reader, stops ? join->marks : NULL,
					join->outer, join->job.join);
	MemoryContextSwitchTo(before);
}

static void
stage_search(FusedJoin *join)
{
	volatile JoinNews news;

	PG_ENSURE_ERROR_CLEANUP(links_abort, 0);
	news = join->spec->is_wide ? wide_advance(join) : run_advance(join);
	PG_END_ENSURE_ERROR_CLEANUP(links_abort, 0);
	if (news != JOIN_IS_OVER || join->waiting_count > 0)
		return;
	round_check_srids(join);
	if (join->spec->type != FUSED_INNER && join->sides[1 - join->outer].chunk.is_last)
		join->stage = STAGE_LONE_ROWS;
	else
		round_end(join);
}

/* Takes some of the outer chunk's rows that are returned without a partner. */
static void
stage_lone_rows(FusedJoin *join)
{
	const Chunk *chunk = &join->sides[join->outer].chunk;
	uint32 segment = place_segment(join->next_lone), row = place_row(join->next_lone), count = 0;
	const Part *part = &chunk->parts[segment];
	bool wants_matched = join->spec->type == FUSED_SEMI;
	GgJoinPair pairs[JOIN_BATCH];

	if (segment == chunk->part_count)
	{
		round_end(join);
		return;
	}
	for (; row < part->segment->count && count < JOIN_BATCH; row++)
	{
		const char *mask = part->images[GG_LINK_MASK].data;
		uint32 place = segment << GG_ROW_BITS | row;

		if (join->marks[part->first + row] != wants_matched)
			continue;
		if (join->outer == GG_PROBE_SIDE && probe_is_scanned((GgJoinView){join->job.join}, place))
			pairs[count++] = (GgJoinPair){place, GG_NO_ROW};
		else if (join->outer == GG_BUILD_SIDE && (mask == NULL || mask[row]))
			pairs[count++] = (GgJoinPair){GG_NO_ROW, place};
	}
	join->next_lone =
		row < part->segment->count ? segment << GG_ROW_BITS | row : (segment + 1) << GG_ROW_BITS;
	pairs_take(join, pairs, count);
}

/* Does for a probe what kernels could not. */
static void
search_resume(FusedJoin *join, GgJoinPair open)
{
	const GgJoin *settings = join->job.join;
	GgJoinPair pairs[GG_MOST_NEAREST];

	if (settings->test == GG_TEST_NEAREST)
	{
		TIMED(&join->counts->clock, TIME_EXACT,
			  judge_nearest(&join->judge, settings, open.probe & GG_PLACE, pairs));
		for (uint32 i = 0; i < settings->keep; i++)
			pairs[i].probe |= GG_FILTER_OPEN;
		pairs_take(join, pairs, settings->keep);
		return;
	}
	if (join->resumed == NULL)
		join->resumed = (JoinSearch *) CACHELINEALIGN(
			MemoryContextAlloc(join->round_memory, sizeof(JoinSearch) + PG_CACHE_LINE_SIZE));
	join_search_start(join->resumed, settings, join->marks,
					  place_number(settings, GG_PROBE_SIDE, open.probe), 1, open.build);
}

static void
resumed_advance(FusedJoin *join)
{
	GgJoinPair pairs[JOIN_BATCH];

	pairs_take(join, pairs, join_search_next(join->resumed, pairs));
	if (join_search_is_over(join->resumed))
		join->counts->of[COUNT_KERNEL_PAIRS] += join->resumed->decided;
}

/* Settles an open pair, and returns whether it is a match that must be returned or folded. */
static bool
pair_settle(FusedJoin *join, GgJoinPair *pair)
{
	const GgJoin *settings = join->job.join;
	bool only_marks = settings->flags & GG_JOIN_ONLY_MARKS;
	uint8 kinds[GG_SIDES] = {0}, *mark = NULL;
	GgVerdict verdict = (pair->probe & GG_TEST_OPEN) && !join->spec->is_wide
							? join_pair_retry(settings, join->condition.distance, pair, kinds)
							: GG_DOUBTFUL;

	join->counts->of[COUNT_KERNEL_PAIRS] += verdict != GG_DOUBTFUL;
	if (verdict == GG_CERTAIN)
		pair->probe &= ~GG_TEST_OPEN;
	if (join->marks != NULL)
		mark = join->marks + place_number(settings, join->outer,
										  join->outer == GG_PROBE_SIDE ? pair->probe : pair->build);
	if (verdict == GG_MISS || (only_marks && mark != NULL && *mark) ||
		((pair->probe & GG_PAIR_OPEN) && !judge_pair(&join->judge, *pair, kinds)))
		return false;
	if (mark != NULL)
		*mark = 1;
	pair->probe &= GG_PLACE;
	return !only_marks;
}

/* Pairs come in the order of space, which is not that of their rows' images. */
static inline void
rows_prefetch(const FusedJoin *join, GgJoinPair pair)
{
	if (pair.probe & GG_PAIR_OPEN)
		return;
	side_row_prefetch(&join->sides[GG_PROBE_SIDE], pair.probe);
	side_row_prefetch(&join->sides[GG_BUILD_SIDE], pair.build);
}

/* Takes the next waiting pair.  Returns true if it has put a row into the scan tuple. */
static inline bool
waiting_take(FusedJoin *join)
{
	GgJoinPair pair = join->waiting[--join->waiting_count];
	bool is_match = true;

	if (pair.probe & GG_SEARCH_OPEN)
	{
		search_resume(join, pair);
		return false;
	}
	if (pair.probe & GG_PAIR_OPEN)
		TIMED(&join->counts->clock, TIME_EXACT, is_match = pair_settle(join, &pair));
	if (!is_match)
		return false;
	if (join->groups != NULL && groups_fold(join->groups, join->job.join, &pair, 1) == 0)
		return false;
	if (join->waiting_count >= ROWS_AHEAD)
		rows_prefetch(join, join->waiting[join->waiting_count - ROWS_AHEAD]);
	judge_load(&join->judge, pair, false);
	join->loaded = pair;
	if (join->groups != NULL)
		groups_single(join->groups, &join->node->ss.ps, join->judge.context);
	return true;
}

static bool
group_take(FusedJoin *join)
{
	ExprContext *context = join->judge.context;
	MemoryContext before = MemoryContextSwitchTo(context->ecxt_per_tuple_memory);

	ResetExprContext(context);
	ExecStoreVirtualTuple(ExecClearTuple(context->ecxt_scantuple));
	join->returns_groups =
		groups_next(join->groups, &join->sides[GG_BUILD_SIDE], context->ecxt_scantuple);
	MemoryContextSwitchTo(before);
	return join->returns_groups;
}

/* Only one search is resumed at a time. */
bool
fused_join_next(FusedJoin *join)
{
	StageClock *clock = &join->counts->clock;

	for (;;)
	{
		bool is_resuming = join->resumed != NULL && !join_search_is_over(join->resumed);

		CHECK_FOR_INTERRUPTS();
		if (join->groups != NULL && (join->returns_groups || !groups_have_room(join->groups)))
		{
			if (group_take(join))
				return true;
		}
		else if (join->waiting_count > 0 &&
				 !(is_resuming && (join->waiting[join->waiting_count - 1].probe & GG_SEARCH_OPEN)))
		{
			if (waiting_take(join))
				return true;
		}
		else if (is_resuming)
			TIMED(clock, TIME_TRAVERSAL, resumed_advance(join));
		else if (join->stage == STAGE_START)
			TIMED(clock, TIME_READ, stage_start(join));
		else if (join->stage == STAGE_ADVANCE)
			TIMED(clock, TIME_READ, stage_advance(join));
		else if (join->stage == STAGE_PREPARE)
			TIMED(clock, TIME_BUILD, stage_prepare(join));
		else if (join->stage == STAGE_SEARCH)
			TIMED(clock, TIME_TRAVERSAL, stage_search(join));
		else if (join->stage == STAGE_LONE_ROWS)
			stage_lone_rows(join);
		else
			return false;
	}
}

void
fused_join_rewind(FusedJoin *join)
{
	for (uint32 side = 0; side < GG_SIDES; side++)
		side_rewind(&join->sides[side]);
	if (join->groups != NULL)
		groups_reset(join->groups);
	condition_close(&join->condition);
	MemoryContextReset(join->round_memory);
	MemoryContextReset(join->scan_memory);
	join->stage = STAGE_START;
	join->returns_groups = false;
	join->marks = NULL;
	join->resumed = NULL;
	join->waiting_count = 0;
}
