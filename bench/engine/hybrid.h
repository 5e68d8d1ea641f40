/*
 * A device slowed to the CPU's pace, alone or sharing batches with the CPU by the real scheduler.
 */
#ifndef GG_HYBRID_H
#define GG_HYBRID_H

#include "support/rig.h"

typedef struct Hybrid Hybrid;

/* `scratch` is as for tree_search(). */
extern Hybrid *hybrid_create(const Tree *tree, Rig *rig, uint64_t *scratch);

/* Holds the device to so many seconds a probe from now on. */
extern void hybrid_pace(Hybrid *hybrid, double seconds);

extern void hybrid_search(Hybrid *hybrid, const GgBox *probes, uint32_t count, bool with_cpu,
						  HitList *found);

#endif
