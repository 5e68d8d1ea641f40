#include "engine/cpu_mesh.h"

#include "engine/bundle.h"
#include "engine/dive_loop.h"

/* Each bundle that fails doubles the rays that go alone before the next is tried, up to this. */
#define MOST_ALONE 512u

GG_INLINE uint32_t
at_most(uint32_t count, uint32_t most)
{
	return count < most ? count : most;
}

GG_INLINE WalkStatus
mesh_advance(Dives *dives, const GgNode *nodes, uint32_t *budget)
{
	const GgQuery *query = &dives->query;
	WalkStatus status;

	if (dives->alone == 0 && query->order.flags == GG_HIT_BY && query->part_count == 0)
	{
		Bundle bundle;
		uint32_t visits = 0;

		if (*budget == 0)
			return WALK_PAUSED;
		bundle_fill(&bundle, dives, at_most(dives->id_count, BUNDLE_RAYS));
		status =
			bundle.count < FEWEST_BUNDLED ? WALK_FULL : bundle_run(&bundle, dives, nodes, &visits);
		if (status == WALK_MISSING)
			return status;
		if (status == WALK_DONE)
		{
			*budget -= at_most(visits * bundle.count, *budget);
			dives->group = bundle.count;
			dives->backoff = 0;
			return status;
		}
		dives->alone = bundle.count + dives->backoff;
		dives->backoff = at_most(2 * dives->backoff + bundle.count / 8, MOST_ALONE);
	}
	dives->group = 1;
	status = dive_advance(GG_DIVE_MESH, dives, nodes, budget);
	dives->alone -= status == WALK_DONE && dives->alone > 0;
	return status;
}

_Static_assert(BUNDLE_RAYS *MOST_KEPT <= DIVE_FINDS, "a bundle's finds fit");

#define MESH_DIVE(target, name)                                                                    \
	target WalkStatus name(Dives *dives, const GgNode *nodes, uint32_t *budget)                    \
	{                                                                                              \
		return mesh_advance(dives, nodes, budget);                                                 \
	}

MESH_DIVE(, portable_mesh_dive)
#ifdef __x86_64__
MESH_DIVE(AVX2, avx2_mesh_dive)
MESH_DIVE(AVX512, avx512_mesh_dive)
#endif
