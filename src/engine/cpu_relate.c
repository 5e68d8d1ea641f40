/* JOB_RELATE and JOB_MEASURE on the CPU.  They run through bfs_start() and bfs_advance(). */
#include "engine/bfs.h"
#include "engine/cpu_loops.h"
#include "engine/geometry.h"
#include "kernels/prefetch.h"

#define STEPS_BETWEEN_PAUSES (1 << 17)
#define PREFETCH_PAIRS 4

GG_INLINE void
geometry_prefetch(const GgGeometry *geometry)
{
	for (size_t at = 0; at < sizeof(GgGeometry) + sizeof(GgVertexBlock); at += GG_ROW_BYTES)
		PREFETCH((const char *) geometry + at);
}

/* Appends a hit for each pair that is measured, passes or is doubtful. */
GG_INLINE TraversalStatus
pairs_advance(Bfs *bfs, HitList *found, bool measures)
{
	const GgRelateProbe *probes = (const GgRelateProbe *) bfs->probes;

	for (int64_t steps = 0; bfs->id_count > 0; bfs->id_count--)
	{
		const GgRelateProbe *probe = &probes[*bfs->ids];
		int32_t steps_left;
		const GgGeometry *first = probe_geometry(probe, 0), *second = probe_geometry(probe, 1);
		GgHit *hit = &found->hits[found->count];
		bool passes = true;

		if (found->count == found->room)
			return TRAVERSAL_FULL;
		if (steps > STEPS_BETWEEN_PAUSES)
			return TRAVERSAL_PAUSED;
		for (int which = 0; which < 2 && bfs->id_count > PREFETCH_PAIRS; which++)
			geometry_prefetch(probe_geometry(&probes[bfs->ids[PREFETCH_PAIRS]], which));
		if (measures)
			*hit = measure_hit(probe, first, second, *bfs->ids++, &steps_left);
		else
			passes = relate_hit(probe, first, second, *bfs->ids++, hit, &steps_left);
		steps += 1 + probe->steps - steps_left;
		bfs->pair_count++;
		found->count += passes;
		bfs->hit_count += passes;
	}
	return TRAVERSAL_DONE;
}

#define PAIR_LOOPS(target, unit)                                                                   \
	target TraversalStatus unit##_relate(Bfs *bfs, const GgNode *nodes, HitList *found)            \
	{                                                                                              \
		return pairs_advance(bfs, found, false);                                                   \
	}                                                                                              \
	target TraversalStatus unit##_measure(Bfs *bfs, const GgNode *nodes, HitList *found)           \
	{                                                                                              \
		return pairs_advance(bfs, found, true);                                                    \
	}

VECTOR_UNITS(PAIR_LOOPS)
