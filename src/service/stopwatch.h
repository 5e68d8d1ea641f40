/* The time limit of a request, and the phases of one that is traced. */
#ifndef GG_STOPWATCH_H
#define GG_STOPWATCH_H

#include "engine/clock.h"
#include "service/memory.h"
#include "service/protocol.h"

typedef struct Stopwatch
{
	const Request *request;
	double began, phase_began;
} Stopwatch;

static inline Stopwatch
stopwatch_start(const Request *request)
{
	double now = clock_seconds();

	return (Stopwatch){request, now, now};
}

static inline bool
stopwatch_is_late(const Stopwatch *watch)
{
	return watch->request->most_seconds > 0 &&
		   clock_seconds() > watch->began + watch->request->most_seconds;
}

/* If the request is traced, waits for the device and records the phase that has just ended. */
static inline void
stopwatch_end_phase(Stopwatch *watch, Gpu gpu, Reply *reply, Phase phase, uint64_t bytes)
{
	double began = watch->phase_began;

	if (!watch->request->traced || reply->span_count == REPLY_MOST_SPANS)
		return;
	gpu.backend->finish(gpu.device, QUEUE_WORK);
	watch->phase_began = clock_seconds();
	reply->spans[reply->span_count++] = (Span){phase, began, watch->phase_began, bytes};
}

#endif
