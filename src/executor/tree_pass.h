/*
 * A *pass* of a tree scan finds the candidates of some probes, in each part of the source in turn.
 * If the source is one part, that is read only once.  Otherwise each pass reads all of it, and
 * keeps copies of the rows that it finds.  A pass calls neither the filter nor the distance.
 */
#ifndef GG_TREE_PASS_H
#define GG_TREE_PASS_H

#include "dispatch/job.h"
#include "executor/tree_part.h"

typedef struct Candidate
{
	const Row *row;
	uint32 number; /* its place among the rows of all parts */
	union
	{
		float distance; /* a lower bound */
		uint32 next;    /* among all matches, the same probe's previous one */
	};
} Candidate;

typedef struct CandidateSpan
{
	Candidate *items;
	uint32 count;
} CandidateSpan;

typedef struct PassRequest
{
	const OuterRows *outer; /* NULL for the one row that is bound */
	uint32 count;
	uint32 most_if_whole; /* of those probes, should the source prove to be one part */
	double probes_to_come;
	uint32 keep; /* with a distance, as GgQuery.keep */
	bool attempts_keys, attempts_probes;
	double deadline;
} PassRequest;

typedef enum PassStatus
{
	PASS_DONE,
	PASS_LATE,     /* as PART_LATE */
	PASS_UNUSABLE, /* as PART_UNUSABLE; or making a probe has raised an error */
	PASS_TOO_LARGE /* the source has several parts, and the probe is lone or finds too much */
} PassStatus;

typedef struct TreePass
{
	TreePart part;
	CostClient client;
	Dispatcher dispatcher;
	Scratch scratch;
	Size probe_bytes, row_bytes; /* the budgets for its probes, and for the rows that it copies */
	HitList hits;
	double *distances;
	Candidate *candidates; /* as many as there is room for hits */

	/* Of the last pass.  A probe's distance bound holds for the keyed rows of all parts. */
	PassRequest request; /* whose count it may have lowered */
	uint32 most_probes;  /* that it had room for */
	Scratch arrays;
	GgBox *probes;
	uint8 *kinds; /* each a ProbeKind; one whose matches do not fit is PROBE_PIECES */
	uint32 *ids;
	uint32 *lasts; /* each probe's last match; or its count of nearest candidates */
	float *bounds, *part_bounds;
	uint32 candidate_count;
	List *wild; /* of Candidates */
	RowStore copies;
	MemoryContext memory;
	double load_seconds; /* that it spent on reading parts */
	double fill;         /* the largest share of any budget that it took */

	Scratch span;
} TreePass;

/* Allocates in the current memory context.  `sharers` is the number of nodes that share work_mem.
 */
extern TreePass *tree_pass_create(TreeKeys *keys, ScanState *node, int sharers,
								  ScanCounters *counts);

/* Finds the candidates of the first of these probes, at least.  It leaves any row bound. */
extern PassStatus tree_pass_run(TreePass *pass, PassRequest request);

/*
 * Lists a probe's matches and the wild rows, in the source's order, until the next call.  Returns
 * false instead if they are more than `most`.
 */
extern bool tree_pass_matches(TreePass *pass, uint32 probe, uint32 most, CandidateSpan *matches);

/* Returns a probe's nearest candidates, in that order, and sets their distance bound. */
extern CandidateSpan tree_pass_nearest(const TreePass *pass, uint32 probe, double *bound);

/* Does the same by searching a whole part again for `keep`.  They last until the next call. */
extern CandidateSpan tree_pass_further(TreePass *pass, uint32 probe, uint32 keep, double *bound);

#endif
