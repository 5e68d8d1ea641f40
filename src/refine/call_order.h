/*
 * Which shapes the SQL function would have had prepared in PostgreSQL's own plan; see primer.h.
 *
 * That plan calls it for each of a probe's hits in turn.  So an outer shape is prepared from the
 * second hit on, and an inner one only if it was also the last hit of the probe before.  The order
 * of the hits is not known here.  An outer shape is therefore taken to be prepared if its probe has
 * several hits, and an inner one if it is the only hit of two probes running.
 */
#ifndef GG_CALL_ORDER_H
#define GG_CALL_ORDER_H

#include "common/memory.h"
#include "search/search.h"
#include "table/pairs.h"

/* It lasts for one batch of hits. */
typedef struct CallOrder
{
	const HitBatch *hits;
	uint32 probe_count;
	Scratch *scratch;
	const uint64 *soles; /* NULL until a pair needs them */
} CallOrder;

/* Takes from doubtful pairs the PRIME_FRESH_ flags that do not hold for them. */
extern void call_order_apply(CallOrder *order, const PairBatch *batch);

#endif
