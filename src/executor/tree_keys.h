/* Makes a tree scan's keys from the source's rows, and its probes from the outer rows. */
#ifndef GG_TREE_KEYS_H
#define GG_TREE_KEYS_H

#include "executor/tree_spec.h"
#include "opclass/extents.h"
#include "search/probes.h"

typedef enum RowKind
{
	ROW_KEYED,   /* it goes into the tree */
	ROW_WILD,    /* no key can stand for it, so it meets every probe on the host */
	ROW_DISTANT, /* its distance from any probe is NULL */
	ROW_USELESS  /* it passes the filter for no probe */
} RowKind;

typedef struct ArgumentState
{
	ExprState *value, *radius;
} ArgumentState;

typedef struct TreeKeys
{
	const TreeScanSpec *spec;
	MemoryContext memory;
	ExprContext *context;
	ArgumentState key, operand;
	ExprState *admission;

	/* These are set at the first key that is not NULL, which gives its dimensions and its SRID. */
	bool is_open;
	bool is_unusable; /* an extension has changed since planning, or the key is too wide */
	const ExtentRules *rules;
	int32 srid;
	GgOperator op;
	Clause clause;
	ScanKeyData scan_key;
	Clauses clauses;
} TreeKeys;

/* Allocates in the current memory context. */
extern void tree_keys_init(TreeKeys *keys, const TreeScanSpec *spec, PlanState *node);

/* Classifies a row of the source.  For a keyed one, it writes clauses.layout->rows words. */
extern RowKind tree_key_make(TreeKeys *keys, TupleTableSlot *row, uint32 *words);

/*
 * Writes the probe of the outer row that is bound, in clauses_probe_boxes().  The keys must be
 * open. Returns PROBE_STOCK for one that the call could refuse, or match in a way that no box
 * shows.
 */
extern ProbeKind tree_probe_make(TreeKeys *keys, GgBox *probe);

/* Has every InitPlan that an argument reads been run?  None may be run early, or in an attempt. */
extern bool tree_argument_is_ready(const TreeKeys *keys, const TreeArgument *argument);

#endif
