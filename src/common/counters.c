#include "postgres.h"

#include "port/atomics.h"
#include "storage/shmem.h"

#include "common/counters.h"

static pg_atomic_uint64 session_totals[COUNT_KINDS];
static pg_atomic_uint64 *totals = session_totals;

Size
totals_shmem_size(void)
{
	return sizeof(session_totals);
}

void
totals_shmem_init(void)
{
	bool found;

	totals = ShmemInitStruct("gpugist totals", totals_shmem_size(), &found);
	for (int i = 0; !found && i < COUNT_KINDS; i++)
		pg_atomic_init_u64(&totals[i], 0);
}

void
totals_add(Count which, uint64 amount)
{
	if (amount > 0)
		pg_atomic_fetch_add_u64(&totals[which], (int64) amount);
}

uint64
totals_read(Count which)
{
	return pg_atomic_read_u64(&totals[which]);
}
