#include "postgres.h"

#include "refine/call_order.h"

/* For each probe, `soles` has one of these, or the TID of its only hit. */
#define NO_HIT 0
#define SEVERAL_HITS 1
#define SAME_HIT_AGAIN 2

static const uint64 *
soles_find(const CallOrder *order)
{
	Size bytes = order->probe_count * sizeof(uint64);
	uint64 *soles = memset(scratch_reserve(order->scratch, bytes), NO_HIT, bytes);
	uint64 last = NO_HIT;

	for (uint32 i = order->hits->first; i < order->hits->end; i++)
	{
		const GgHit *hit = &order->hits->hits[i];

		soles[hit->probe] =
			soles[hit->probe] == NO_HIT ? (uint64) hit->offset << 32 | hit->block : SEVERAL_HITS;
	}
	for (uint32 probe = 0; probe < order->probe_count; probe++)
	{
		uint64 sole = soles[probe];

		if (sole > SAME_HIT_AGAIN && sole == last)
			soles[probe] = SAME_HIT_AGAIN;
		last = sole == NO_HIT ? last : sole;
	}
	return soles;
}

void
call_order_apply(CallOrder *order, const PairBatch *batch)
{
	for (CandidatePair *pair = batch->pairs; pair < batch->pairs + batch->count; pair++)
	{
		if (pair->verdict != GG_DOUBTFUL || !(pair->priming & PRIME_FRESH_INNER))
			continue;
		if (order->soles == NULL)
			order->soles = soles_find(order);
		if (order->soles[pair->probe] <= SAME_HIT_AGAIN)
			pair->priming &= ~PRIME_FRESH_OUTER;
		if (order->soles[pair->probe] == SAME_HIT_AGAIN)
			pair->priming &= ~PRIME_FRESH_INNER;
	}
}
