#include "postgres.h"

#include "access/parallel.h"
#include "utils/guc.h"

#include "common/muting.h"

typedef struct Muting
{
	bool *dropped; /* NULL if nothing is muted */
	int log_level; /* log_min_messages, as it was set */
} Muting;

static Muting muting;
static emit_log_hook_type next_log_hook;

static bool
is_logged(int level)
{
	int lowered = log_min_messages;
	bool logged;

	log_min_messages = muting.log_level;
	logged = message_level_is_interesting(level);
	log_min_messages = lowered;
	return logged;
}

static void
message_mute(ErrorData *message)
{
	if (muting.dropped != NULL && message->elevel < ERROR)
	{
		*muting.dropped |= message->output_to_client;
		message->output_to_server = !message->output_to_client && is_logged(message->elevel);
		message->output_to_client = false;
	}
	if (message->output_to_server && next_log_hook != NULL)
		next_log_hook(message);
}

/* The hook sees only messages for the log, so for the while that takes all that the client does. */
void
muted_run(void (*work)(void *), void *argument, bool *dropped)
{
	static bool hooked;
	Muting outer = muting;
	int level = log_min_messages, lowest = Min(Min(level, client_min_messages), INFO);

	if (ParallelContextActive())
	{
		work(argument);
		return;
	}
	if (!hooked)
	{
		next_log_hook = emit_log_hook;
		emit_log_hook = message_mute;
		hooked = true;
	}
	muting = (Muting){dropped, outer.dropped != NULL ? outer.log_level : level};
	/* For the log, LOG ranks above ERROR. */
	log_min_messages = lowest == LOG ? DEBUG1 : lowest;
	PG_TRY();
	{
		work(argument);
	}
	PG_FINALLY();
	{
		log_min_messages = level;
		muting = outer;
	}
	PG_END_TRY();
}
