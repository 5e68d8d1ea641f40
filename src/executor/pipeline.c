#include "postgres.h"

#include "access/itup.h"
#include "access/xact.h"
#include "executor/executor.h"
#include "executor/nodeHash.h"
#include "pgstat.h"
#include "storage/ipc.h"

#include "common/pause.h"
#include "compat.h"
#include "engine/clock.h"
#include "engine/order.h"
#include "executor/budget.h"
#include "executor/pipeline.h"
#include "refine/call_order.h"
#include "tree/gist_source.h"
#include "tree/root.h"

/* So many pairs at a time go from the fetch to the sink, while their rows are still in cache. */
#define PAIRS_AT_ONCE 1024

/* Dear values that may never be wanted are computed for one row ahead for every so many so far. */
#define PROBES_A_DEAR_ROW_AHEAD 4

/* A leaf has fewer entries than MaxIndexTuplesPerPage, and a probe's count has 32 bits. */
#define MOST_PAGES_COUNTED (PG_UINT32_MAX / MaxIndexTuplesPerPage)

static Size
pipeline_budget(const Pipeline *pipeline, int share)
{
	return budget(share, pipeline->replay_count);
}

static bool
is_fused(const Pipeline *pipeline)
{
	return pipeline->maker.clauses.query.flags & GG_REGIONS;
}

/* With a filter, which under a count is only the exact test, a hit must have passed that. */
static uint16
decisive_flags(const Pipeline *pipeline)
{
	return pipeline->scan->ps.qual != NULL ? GG_HIT_DECIDED : 0;
}

/* Returns a context in which a stage can evaluate expressions on the pairs' rows. */
static ExprContext *
row_context_create(const Pipeline *pipeline)
{
	ExprContext *context = CreateExprContext(pipeline->scan->ps.state);

	context->ecxt_scantuple = pipeline->scan->ss_ScanTupleSlot;
	return context;
}

/* `value` is a column, an expression of the index, or NULL. */
static InnerArgument
inner_argument(const Pipeline *pipeline, ExprState *value)
{
	InnerArgument argument = {pipeline->options.inner_rows, NO_COLUMN};

	if (value != NULL && IsA(value->expr, Var))
		argument.column = rows_column(argument.rows, ((Var *) value->expr)->varattno);
	else if (value != NULL)
	{
		argument.computed = value;
		argument.context = row_context_create(pipeline);
	}
	return argument;
}

static SidesOptions
sides_options(const Pipeline *pipeline, const ExactFunction *function, int inner, ExprState *value,
			  OuterArguments outer)
{
	return (SidesOptions){
		.inner_reader = function->readers[inner],
		.outer_reader = function->readers[1 - inner],
		.inner = inner_argument(pipeline, value),
		.outer = outer,
		.outer_is_computed = list_member(pipeline->spec->computed.params, outer.value->expr),
		.key_srid = NOT_ON_KEYS,
		.context = pipeline->maker.context,
		.outer_cache = buffer_prepared_cache(pipeline->options.buffer, false),
		.inner_cache = buffer_prepared_cache(pipeline->options.buffer, true),
		.job_bytes = pipeline_budget(pipeline, SHARE_PAIRS),
		.packed_bytes = get_hash_memory_limit() / 2 / pipeline->replay_count,
		.index = &pipeline->client.index,
		.counts = pipeline->counts,
	};
}

/* Returns false unless each call of the exact test can be primed, if it needs that. */
static bool
primer_open(Pipeline *pipeline, const ValueReader *reader)
{
	const RefineSpec *spec = &pipeline->spec->refine;
	const JoinExpressions *expressions = pipeline->options.expressions;
	ExprState *filter = pipeline->scan->ps.qual;
	Primer *primer = &pipeline->primer;
	ListCell *function, *inner;
	bool whole;

	*primer = (Primer){NIL, expressions->refine_inner, expressions->refine_outer.value,
					   .count = &pipeline->counts->priming_calls};
	if (reader->spheroid != NULL)
	{
		primer->spheroids = palloc(sizeof(Spheroids));
		*primer->spheroids = (Spheroids){spec->function, reader, CurrentMemoryContext};
	}
	whole = primer_add(primer, filter, spec->function, spec->inner);
	forboth(function, spec->more_functions, inner, spec->more_inners)
		whole &= primer_add(primer, filter, lfirst_oid(function), lfirst_int(inner));
	return whole;
}

static void
refiner_open(Pipeline *pipeline)
{
	const RefineSpec *spec = &pipeline->spec->refine;
	const JoinExpressions *expressions = pipeline->options.expressions;
	const ExactFunction *function =
		OidIsValid(spec->function) ? exact_function(spec->function) : NULL;
	RefinerOptions options = {.required = spec->required, .forbidden = spec->forbidden};

	if (function == NULL)
		return;
	options.predicate =
		spec->inner == 0 ? function->predicate : predicate_converse(function->predicate);
	options.packs =
		function->readers[0]->geometry != NULL && primer_open(pipeline, function->readers[0]);
	options.spheroids = pipeline->primer.spheroids;
	options.sides = sides_options(pipeline, function, spec->inner, expressions->refine_inner,
								  expressions->refine_outer);
	options.sides.key_srid = spec->key_srid;
	pipeline->refiner = refiner_create(&options);
	if (expressions->refine_screen != NULL)
		pipeline->screen = (Screen){expressions->refine_screen, pipeline->options.inner_rows,
									row_context_create(pipeline)};
	pipeline->maker.clauses.query.flags |= refiner_query_flags(pipeline->refiner);
}

void
pipeline_start_gauge(Pipeline *pipeline)
{
	const JoinExpressions *expressions = pipeline->options.expressions;
	Oid function = pipeline->spec->distance->opfuncid;
	SidesOptions options =
		sides_options(pipeline, distance_function(function), 0, expressions->distance_key,
					  (OuterArguments){expressions->distance_operand});

	Assert(pipeline->gauge == NULL);
	pipeline->gauge = gauge_create(&options, function);
	pipeline->bounds = scratch_make();
	pipeline->ready.count = 0;
}

static SearchOptions
search_options_of(const Pipeline *pipeline)
{
	const JoinSpec *spec = pipeline->spec;
	uint16 decisive = decisive_flags(pipeline);
	SearchOptions options = {
		.index = pipeline->index,
		.has_distances = spec->expected_limit > 0,
		.keeps_keys = spec->index_only,
	};

	if (spec->index_only)
		options.visibility = (VisibilityWish){true};
	else if (spec->counts_only && (decisive == 0 || is_fused(pipeline)))
		options.visibility = (VisibilityWish){true, decisive | HIT_RECHECK, decisive};
	options.hit_room = search_hit_room(&options, pipeline->maker.clauses.layout,
									   pipeline_budget(pipeline, SHARE_HITS), SINK_BYTES_PER_HIT);
	return options;
}

static Computer *
computer_of(const PipelineOptions *options)
{
	const ComputedSpec *spec = &options->spec->computed;
	Computations computations = {options->expressions->computed, spec->params, spec->reads,
								 spec->may_try};

	return spec->values != NIL ? computer_create(computations, options->scan->ps.state) : NULL;
}

Pipeline *
pipeline_open(const PipelineOptions *options)
{
	const JoinSpec *spec = options->spec;
	Layout *layout = layout_of_index(spec->index, NULL);
	Pipeline *pipeline;
	GgQuery query;
	bool opened;

	if (layout == NULL)
		return NULL;
	pipeline = palloc(sizeof(Pipeline));
	*pipeline = (Pipeline){spec,
						   options->scan,
						   options->index,
						   options->counts,
						   options->buffer->spec->replay_count,
						   *options};
	opened = layout_open(layout, options->index);
	client_init(&pipeline->client, options->index, layout);
	if (!opened)
		index_set_flawed(&pipeline->client.key, true);
	if (!opened ||
		!probe_maker_init(&pipeline->maker,
						  &(ProbeSpec){options->index, layout, spec->conditions, spec->windowed,
									   spec->order, options->expressions->operands,
									   options->expressions->guard, computer_of(options)},
						  &options->scan->ps))
		return NULL;
	query = clauses_query(&pipeline->maker.clauses, 1);
	pipeline->depth_first = job_info(&query);
	refiner_open(pipeline);
	pipeline->search_options = search_options_of(pipeline);
	return pipeline;
}

static TreeSource *
tree_open(const Pipeline *pipeline)
{
	const Clauses *clauses = &pipeline->maker.clauses;

	return gist_source_create(&(GistSourceOptions){
		.index = pipeline->index,
		.heap = pipeline->scan->ss_currentRelation,
		.layout = clauses->layout,
		.snapshot = pipeline->scan->ps.state->es_snapshot,
		.image_bytes = pipeline_budget(pipeline, SHARE_PRIVATE_IMAGES),
		.table_bytes = pipeline_budget(pipeline, SHARE_NODE_TABLE),
		.watched_flags =
			clauses->orders_special_keys ? GG_ENTRY_SOME_NONE(clauses->query.order.column) : 0,
		.key_fits = is_fused(pipeline) ? point_reader_of(clauses->layout->plane)->key_fits : NULL,
		/* A serializable scan must lock each heap page that it skips, so it goes hit by hit. */
		.marks_leaves = pipeline->spec->counts_only && is_fused(pipeline) && clauses->all_tested &&
						!IsolationIsSerializable() &&
						pipeline->client.key.pages < MOST_PAGES_COUNTED,
		.counts = pipeline->counts,
	});
}

void
pipeline_start(Pipeline *pipeline)
{
	double began = clock_seconds();

	Assert(pipeline->tree == NULL);
	pipeline->tree = tree_open(pipeline);
	pipeline->scratch = pipeline->order_scratch = scratch_make();
	pipeline->dispatcher =
		(Dispatcher){CurrentMemoryContext, &pipeline->client, pipeline->counts, &pipeline->scratch};
	pipeline->search = search_create(pipeline->tree, &pipeline->maker, &pipeline->dispatcher,
									 &pipeline->search_options);
	pipeline->dispatcher.setup_seconds = clock_seconds() - began;
	pipeline->reader =
		heap_reader_create(pipeline->scan->ss_currentRelation, pipeline->scan->ps.state);
}

void
pipeline_close(Pipeline *pipeline)
{
	if (pipeline->tree == NULL)
		return;
	pipeline->tree->methods->end(pipeline->tree);
	heap_reader_end(pipeline->reader);
}

static bool
batch_has_row(const ProbeBatch *batch, uint32 first_row, uint32 row)
{
	return row >= first_row && row - first_row < batch->count;
}

static ProbeBatch
batch_from_row(const ProbeBatch *batch, uint32 first_row, uint32 row)
{
	return probe_batch_part(batch, row - first_row, batch->count - (row - first_row));
}

/* Returns how many rows, from the current one on, to make probes for. */
static uint32
rows_ahead(const Pipeline *pipeline, const Feed *feed)
{
	const OuterBuffer *buffer = feed->buffer;
	bool all_used =
		buffer->eager && feed->certain && (pipeline->spec->certain || pipeline->spec->guard != NIL);
	const Computer *computer = pipeline->maker.computer;
	uint32 left = buffer->count - (buffer->next - 1);

	if (computer == NULL || all_used || batching_mode != MODE_AUTO ||
		(computer->seconds_each > 0 && computer->seconds_each < DEAR_SECONDS))
		return left;
	return (uint32) Min(left, pipeline->counts->of[COUNT_PROBES] / PROBES_A_DEAR_ROW_AHEAD + 1);
}

ProbeBatch
pipeline_probes(Pipeline *pipeline, const Feed *feed, bool afresh, bool marks_repeats)
{
	const OuterBuffer *buffer = feed->buffer;
	uint32 row = buffer->next - 1;

	if (afresh || !batch_has_row(&pipeline->made, pipeline->made_first, row))
	{
		pipeline->made =
			probes_make(&pipeline->maker, feed_rows(feed, row), rows_ahead(pipeline, feed),
						&(ProbeOptions){
							.bytes = pipeline_budget(pipeline, SHARE_WIDE_PROBES),
							.bytes_beside = sizeof(Operand) * ((pipeline->refiner != NULL) +
															   (pipeline->gauge != NULL)),
							.has_bounds = pipeline->spec->expected_limit > 0,
							.has_pair_counts = pipeline->spec->counts_only,
							.marks_repeats = marks_repeats,
							.tries = probes_may_fail_early(pipeline->spec, feed),
						});
		pipeline->made_first = row;
		pipeline->ready.count = 0;
	}
	if (!batch_has_row(&pipeline->ready, pipeline->ready_first, row))
	{
		pipeline->ready = batch_from_row(&pipeline->made, pipeline->made_first, row);
		pipeline->ready_first = row;
		if (pipeline->refiner != NULL)
		{
			pipeline->operands = refiner_read_outer(pipeline->refiner, &pipeline->ready,
													buffer->batch, buffer->rows_returned);
			pipeline->maker.clauses.query.flags |= refiner_query_flags(pipeline->refiner);
		}
		if (pipeline->gauge != NULL)
			pipeline->gauge_operands = gauge_read_outer(pipeline->gauge, &pipeline->ready,
														buffer->batch, buffer->rows_returned);
	}
	return batch_from_row(&pipeline->ready, pipeline->ready_first, row);
}

/* Returns how many pairs the refinement stage may be given; or 0 if it runs no job. */
static uint32
job_room_of(const Pipeline *pipeline)
{
	if (pipeline->gauge != NULL)
		return gauge_job_room(pipeline->gauge);
	return pipeline->refiner != NULL ? refiner_job_room(pipeline->refiner) : 0;
}

/* Sorts the hits that need rows by heap page, and sizes the fetch for the refinement stage. */
static void
fetch_arrange(const Pipeline *pipeline, FetchRequest *fetch, uint64 *items)
{
	uint32 job_room = job_room_of(pipeline);
	uint64 all = 0;

	for (uint32 i = 0; i < fetch->count; i++)
		all |= items[i];
	fetch->items = items_group(items, fetch->count,
							   item_key(all) == 0 ? 0 : pg_leftmost_one_pos32(item_key(all)) + 1);
	fetch->batch_size = job_room > 0 ? job_room : PAIRS_AT_ONCE;
	if (job_room > 0)
		fetch->grouping = GROUP_ALL_ROWS;
}

/* The stages after the search, for one batch of hits. */
static void
hits_process(Pipeline *pipeline, const SubBatch *batch, const HitBatch *hits, Sink *sink)
{
	uint64 *items = scratch_items(&pipeline->scratch, hits->end - hits->first);
	CallOrder order = {hits, batch->request.probes.count, &pipeline->order_scratch};
	FetchRequest fetch = {hits->hits};
	StageClock *clock = &pipeline->counts->clock;
	uint32 wanted = pipeline->scan->ps.qual == NULL ? (uint32) pipeline->spec->expected_limit : 0;
	PairBatch pairs;

	sink->methods->take_hits(sink, hits, items, &fetch);
	if (sink->methods->take_pairs == NULL)
		return;
	fetch_arrange(pipeline, &fetch, items);
	pause_at(PAUSE_HEAP);
	heap_fetch_start(pipeline->reader, &fetch);
	while (heap_fetch_next(pipeline->reader, &pairs))
	{
		if (pairs.pairs[0].row != NULL && pgstat_should_count_relation(pipeline->index))
			INDEX_COUNTS(pipeline->index, tuples_fetched) += pairs.count;
		if (pipeline->screen.conditions != NULL && refiner_packs_rows(pipeline->refiner))
			TIMED(clock, TIME_EXACT,
				  screen_pairs(&pipeline->screen, &batch->request.probes.outer, &pairs));
		if (pipeline->refiner != NULL)
			TIMED(clock, TIME_KERNELS,
				  refine_pairs(pipeline->refiner, batch->operands, &pairs, batch->all_wanted));
		if (pipeline->primer.calls != NIL)
			call_order_apply(&order, &pairs);
		if (batch->bounds != NULL)
			TIMED(clock, TIME_KERNELS,
				  gauge_pairs(pipeline->gauge, batch->gauge_operands, hits, &pairs, wanted,
							  batch->bounds));
		sink->methods->take_pairs(sink, hits, &pairs);
	}
	pipeline->tree->methods->mark_dead(pipeline->tree, hits->hits,
									   heap_fetch_dead_hits(pipeline->reader), &pipeline->scratch);
}

static SearchStatus
stages_run(Pipeline *pipeline, SubBatch *batch, bool resumes, Sink *sink)
{
	SearchStatus status;
	HitBatch hits;

	if (resumes)
		search_resume(pipeline->search, batch->request.hit_room);
	else
		search_start(pipeline->search, &batch->request);
	batch->hit_count = 0;
	while ((status = search_next(pipeline->search, &hits)) == SEARCH_HITS)
	{
		TIMED(&pipeline->counts->clock, TIME_FETCH, hits_process(pipeline, batch, &hits, sink));
		batch->hit_count = hits.end;
	}
	return status;
}

/* A depth-first search has at most `keep` hits for each probe. */
static void
bounds_begin(Pipeline *pipeline, SubBatch *batch)
{
	Size count = (Size) batch->request.count * batch->request.query.keep;

	batch->gauge_operands = pipeline->gauge_operands + (batch->first_row - pipeline->ready_first);
	batch->bounds = scratch_reserve(&pipeline->bounds, count * sizeof(GgBracket));
	for (Size i = 0; i < count; i++)
		batch->bounds[i] = UNMEASURED;
}

SearchStatus
pipeline_run(Pipeline *pipeline, SubBatch *batch, bool resumes, Sink *sink)
{
	const ProbeBatch *probes = &batch->request.probes;
	volatile SearchStatus status;

	Assert(batch_has_row(&pipeline->ready, pipeline->ready_first, batch->first_row));
	batch->request.delivers_early = job_room_of(pipeline) == 0;
	if (pipeline->refiner != NULL)
		batch->operands = pipeline->operands + (batch->first_row - pipeline->ready_first);
	if (pipeline->gauge != NULL)
		bounds_begin(pipeline, batch);
	if (probes->pair_counts != NULL)
		memset(probes->pair_counts, 0, probes->count * sizeof(GgPairCounts));
	sink->methods->begin(sink,
						 &(SinkInput){
							 .probes = probes,
							 .depth_first = batch->request.query.keep > 0,
							 .most_hits = pipeline->search_options.hit_room,
							 .row_bytes = pipeline_budget(pipeline, SHARE_INNER_ROWS),
							 .decisive_flags = decisive_flags(pipeline),
							 .refines = pipeline->refiner != NULL,
							 .refines_rows = pipeline->gauge == NULL && job_room_of(pipeline) > 0,
							 .may_filter_early = batch->may_filter_early,
						 });
	PG_ENSURE_ERROR_CLEANUP(search_abort, PointerGetDatum(pipeline->search));
	TIMED(&pipeline->counts->clock, TIME_TRAVERSAL,
		  status = stages_run(pipeline, batch, resumes, sink));
	PG_END_ENSURE_ERROR_CLEANUP(search_abort, PointerGetDatum(pipeline->search));

	/* Other partitions need the memory of what was detoasted. */
	ResetExprContext(pipeline->maker.context);
	if (status == SEARCH_OVERFLOWED)
		return status;
	batch->row_share = sink->methods->finish(sink);
	if (pgstat_should_count_relation(pipeline->index))
	{
		INDEX_COUNTS(pipeline->index, numscans) += resumes ? 0 : batch->request.count;
		INDEX_COUNTS(pipeline->index, tuples_returned) += batch->hit_count;
	}
	return status;
}

void
pipeline_prime(const Pipeline *pipeline, const SubBatch *batch, uint32 probe, ExprContext *context)
{
	if (batch->operands == NULL || !batch->operands[probe].is_readable)
		return;
	outer_row_bind(&batch->request.probes.outer, probe);
	primer_run_for_outer(&pipeline->primer, context);
}

void
pipeline_release(Pipeline *pipeline, const SubBatch *batch)
{
	uint32 end = batch->first_row + batch->request.probes.count;

	if (batch_has_row(&pipeline->ready, pipeline->ready_first, end))
		return;
	pipeline->ready.count = 0;
	if (pipeline->refiner != NULL)
		refiner_release_outer(pipeline->refiner);
}
