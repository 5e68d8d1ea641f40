/*
 * Keeps a quarter of the image cache from any one role.  All sessions of a role together may pin
 * three quarters, and once its images fill that much, it evicts only its own.
 *
 * A role is the session's user, which SET ROLE does not change.
 */
#ifndef GG_QUOTA_H
#define GG_QUOTA_H

#include "port/atomics.h"

#include "service/accounts.h"

/* Part of the cache's books, and zeroes at first. */
typedef struct Quotas
{
	pg_atomic_uint64 pinned_bytes[ROLE_ACCOUNTS];
	uint64 held_bytes[ROLE_ACCOUNTS];
} Quotas;

extern void quota_attach(Quotas *metadata, Size cache_bytes);

/* Counts a pin, or returns false if the role has no room for it. */
extern bool quota_pin(Size bytes);
extern void quota_unpin(Size bytes);

/* These need the cache's lock, exclusively.  The first returns the owner of a new image. */
extern uint16 quota_hold(Size bytes);
extern void quota_release(uint16 owner, Size bytes);
extern bool quota_may_evict(uint16 owner);

#endif
