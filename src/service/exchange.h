/* The service's view of a backend's exchange; see protocol.h. */
#ifndef GG_EXCHANGE_H
#define GG_EXCHANGE_H

#include <poll.h>

#include "service/protocol.h"

/* The memory that a request's offsets point into. */
typedef struct Exchange
{
	char *base;
	size_t bytes;
	bool pinned;
	const int *socket; /* which its backend closes if it gives up; or NULL */
} Exchange;

static inline bool
exchange_holds(Exchange exchange, uint64_t at, size_t count, size_t size)
{
	return at <= exchange.bytes && count * size <= exchange.bytes - at;
}

/* If this returns false, the request's images were still pinned during every copy that has ended.
 */
static inline bool
exchange_is_abandoned(Exchange exchange)
{
	struct pollfd backend = {exchange.socket != NULL ? *exchange.socket : -1};

	poll(&backend, 1, 0);
	return backend.revents & POLLHUP;
}

#endif
