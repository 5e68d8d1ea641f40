#include "postgres.h"

#include "access/parallel.h"
#include "access/xact.h"
#include "access/xlog.h"
#include "miscadmin.h"
#include "utils/resowner.h"

#include "common/attempt.h"

/*
 * A leader would catch its workers' errors too.  A conflict with recovery ends the session if it
 * meets a subtransaction, where it would otherwise end only the statement.
 */
bool
attempt_is_possible(void)
{
	return (!IsInParallelMode() || (WORKERS_MAKE_ATTEMPTS && IsParallelWorker())) &&
		   !RecoveryInProgress();
}

static bool
is_from_outside(int code)
{
	return ERRCODE_TO_CATEGORY(code) == ERRCODE_OPERATOR_INTERVENTION ||
		   ERRCODE_TO_CATEGORY(code) == ERRCODE_TRANSACTION_ROLLBACK ||
		   code == ERRCODE_LOCK_NOT_AVAILABLE;
}

bool
attempt(void (*work)(void *), void *argument)
{
	MemoryContext memory = CurrentMemoryContext;
	ResourceOwner owner = CurrentResourceOwner;
	ErrorData *volatile error = NULL;

	BeginInternalSubTransaction(NULL);
	MemoryContextSwitchTo(memory);
	PG_TRY();
	{
		work(argument);
		ReleaseCurrentSubTransaction();
	}
	PG_CATCH();
	{
		MemoryContextSwitchTo(memory);
		error = CopyErrorData();
		FlushErrorState();
		RollbackAndReleaseCurrentSubTransaction();
	}
	PG_END_TRY();
	MemoryContextSwitchTo(memory);
	CurrentResourceOwner = owner;
	if (error == NULL)
		return true;
	if (is_from_outside(error->sqlerrcode))
		ReThrowError(error);
	FreeErrorData(error);
	/* GEOS answers a cancel with an error of its own, and leaves the interrupt pending. */
	CHECK_FOR_INTERRUPTS();
	return false;
}
