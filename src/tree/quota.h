/*
 * Stops any one role from taking more than three quarters of the image cache.  All of a role's
 * sessions together may pin that much, and once its images fill that much it evicts only its own.
 *
 * The role is the session user, which SET ROLE does not change.
 */
#ifndef GG_QUOTA_H
#define GG_QUOTA_H

#include "port/atomics.h"

#include "service/accounts.h"

/* This is part of the cache's metadata, and starts as zeroes. */
typedef struct Quotas
{
	pg_atomic_uint64 pinned_bytes[ROLE_ACCOUNTS];
	uint64 held_bytes[ROLE_ACCOUNTS];
} Quotas;

/* Points this module at the counters of a new cache of `cache_bytes`. */
extern void quota_attach(Quotas *metadata, Size cache_bytes);

/*
 * Charges a pin of `bytes` to the role, or returns false if that would exceed its quota.  Neither
 * this nor quota_unpin() needs a lock.
 */
extern bool quota_pin(Size bytes);
extern void quota_unpin(Size bytes);

/*
 * The pins that one role's sessions have on an image, if they are charged as one.  All workers of a
 * parallel join pin its whole build side.  It starts as zeroes.
 */
typedef struct JointPins
{
	pg_atomic_uint32 state; /* account << JOINT_PIN_BITS | pins */
} JointPins;

/* Counts a pin that has not been charged, and returns true, if this role has joint pins there. */
extern bool quota_joint_add(JointPins *joint);

/* Makes a joint pin of one that quota_pin() has charged.  Returns false if another role has them.
 */
extern bool quota_joint_make(JointPins *joint, Size bytes);

extern void quota_joint_unpin(JointPins *joint, Size bytes);

/*
 * These three need the cache's lock in exclusive mode.  quota_hold() charges a new image to this
 * session's role and returns the account, which the other two take as `owner`.
 */
extern uint16 quota_hold(Size bytes);
extern void quota_release(uint16 owner, Size bytes);
extern bool quota_may_evict(uint16 owner);

#endif
