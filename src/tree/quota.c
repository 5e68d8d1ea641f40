#include "postgres.h"

#include "miscadmin.h"

#include "tree/quota.h"

/*
 * A session claims quota in steps of this fraction of the cache, so that few pins write to the
 * shared counter.
 */
#define STEPS_IN_CACHE 4096

#define JOINT_PIN_BITS 22
#define MOST_JOINT_PINS ((1u << JOINT_PIN_BITS) - 1)
StaticAssertDecl(ROLE_ACCOUNTS <= 1u << (32 - JOINT_PIN_BITS),
				 "JointPins has no room for an account");

static Quotas *quotas;
static Size limit, step;

/*
 * These are the bytes that this session has pinned, and has claimed from its role's quota.  The
 * claim is returned when the last pin is released.
 */
static Size pinned, claimed;
static pg_atomic_uint64 *claimed_from;

void
quota_attach(Quotas *metadata, Size cache_bytes)
{
	quotas = metadata;
	limit = cache_bytes / 4 * 3;
	step = cache_bytes / STEPS_IN_CACHE;
}

static uint16
own_account(void)
{
	return role_account(GetSessionUserId());
}

static bool
room_claim(Size bytes)
{
	uint64 before;

	if (claimed == 0)
		claimed_from = &quotas->pinned_bytes[own_account()];
	before = pg_atomic_read_u64(claimed_from);
	while (before + bytes <= limit)
		if (pg_atomic_compare_exchange_u64(claimed_from, &before, before + bytes))
		{
			claimed += bytes;
			return true;
		}
	return false;
}

bool
quota_pin(Size bytes)
{
	if (pinned + bytes > claimed && !room_claim(Max(bytes, step)))
		return false;
	pinned += bytes;
	return true;
}

void
quota_unpin(Size bytes)
{
	Assert(bytes <= pinned && pinned <= claimed);
	pinned -= bytes;
	if (pinned == 0)
	{
		pg_atomic_fetch_sub_u64(claimed_from, (int64) claimed);
		claimed = 0;
	}
}

bool
quota_joint_add(JointPins *joint)
{
	uint32 state = pg_atomic_read_u32(&joint->state);

	while ((state & MOST_JOINT_PINS) > 0 && (state + 1) >> JOINT_PIN_BITS == own_account() &&
		   state >> JOINT_PIN_BITS == own_account())
		if (pg_atomic_compare_exchange_u32(&joint->state, &state, state + 1))
			return true;
	return false;
}

bool
quota_joint_make(JointPins *joint, Size bytes)
{
	uint32 state = pg_atomic_read_u32(&joint->state);

	if ((state & MOST_JOINT_PINS) == 0 && claimed_from == &quotas->pinned_bytes[own_account()] &&
		pg_atomic_compare_exchange_u32(&joint->state, &state,
									   (uint32) own_account() << JOINT_PIN_BITS | 1))
	{
		/* The role stays charged, for the image instead of this session. */
		claimed -= bytes;
		pinned -= bytes;
		quota_unpin(0);
		return true;
	}
	if (!quota_joint_add(joint))
		return false;
	quota_unpin(bytes);
	return true;
}

void
quota_joint_unpin(JointPins *joint, Size bytes)
{
	uint32 state = pg_atomic_sub_fetch_u32(&joint->state, 1);

	if ((state & MOST_JOINT_PINS) == 0)
		pg_atomic_fetch_sub_u64(&quotas->pinned_bytes[state >> JOINT_PIN_BITS], (int64) bytes);
}

uint16
quota_hold(Size bytes)
{
	quotas->held_bytes[own_account()] += bytes;
	return own_account();
}

void
quota_release(uint16 owner, Size bytes)
{
	Assert(owner < ROLE_ACCOUNTS && quotas->held_bytes[owner] >= bytes);
	quotas->held_bytes[owner] -= bytes;
}

bool
quota_may_evict(uint16 owner)
{
	return owner == own_account() || quotas->held_bytes[own_account()] < limit;
}
