/* A device and a runner, driven as the service drives them. */
#ifndef GG_TEST_RIG_H
#define GG_TEST_RIG_H

#include "service/runner.h"
#include "support/tree.h"

typedef struct Rig
{
	Gpu gpu;
	Runner *runner;
	Exchange exchange;
	Request request;
	GgBox *probes; /* these four lie in the exchange */
	NodeSource *sources;
	uint32_t *missing;
	GgHit *hits;
} Rig;

/* Opens a device such as cuda:0, from the back ends beside this program; or exits, saying why. */
extern Gpu gpu_open(const char *name);

/* Exits, saying why, if the device has failed. */
extern void gpu_check(Gpu gpu);

/*
 * Makes a runner with `capacity` bytes for the tree's images, and an exchange for `probe_room`
 * boxes and `hit_room` hits.
 */
extern Rig rig_create(Gpu gpu, const Tree *tree, uint64_t capacity, uint32_t probe_room,
					  uint32_t hit_room);
extern void rig_free(Rig *rig);

/* Searches for the first `count` of the rig's probes. */
extern Reply rig_run(Rig *rig, GgQuery query, uint32_t count);

#endif
