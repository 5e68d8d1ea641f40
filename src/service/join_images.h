/*
 * The images of a fused join on a device.  All get their places before the first kernel runs: among
 * the residents if they have an id and fit, and else in the *work buffer*, after the GgJoin.  They
 * are then sent in the order in which the probes need them, on the paging queue.
 */
#ifndef GG_JOIN_IMAGES_H
#define GG_JOIN_IMAGES_H

#include "service/exchange.h"
#include "service/pager.h"

/* It starts as zeroes, and keeps its arrays from one request to the next. */
typedef struct JoinImages
{
	Holding *holdings; /* the build side's, and then each probe segment's */
	uint32_t *numbers; /* for each source, one more than its place among those, or 0 */
	uint32_t room;

	/* the request under way */
	Pager *pager;
	Exchange exchange;
	uint32_t count;
	uint32_t needed[GG_MOST_SEGMENTS]; /* how many holdings the probes up to each segment need */
	uint32_t sent, arrived;            /* counts of holdings */
	bool sent_from_cache;              /* is any of those between the two from there? */
	uint64_t work_bytes, sent_bytes;
} JoinImages;

/*
 * Places the images that the request's probes need, and rewrites the links of `join`, a copy of the
 * request's, for the kernels.  Both queues must be idle.  Returns false if host memory runs out.
 * Otherwise the work buffer needs `work_bytes`, and join_images_end() must follow.
 */
extern bool join_images_place(JoinImages *images, Pager *pager, const Request *request,
							  Exchange exchange, GgJoin *join);

/* Queues the copies that are still lacking for the probes up to the end of `segment`. */
extern void join_images_send(JoinImages *images, uint32_t segment, GpuBuffer work);

/*
 * Makes the work that is queued from now on wait for the copies.  Returns false if they may be
 * damaged, so that no kernel may read them.
 */
extern bool join_images_await(JoinImages *images);

/* Waits for the paging queue, and evicts the new residents that did not arrive intact. */
extern void join_images_end(JoinImages *images);

extern void join_images_free(JoinImages *images);

#endif
