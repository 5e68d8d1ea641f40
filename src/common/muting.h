/*
 * Holding back the notices of work that is done early.  Whoever has one dropped leaves that row to
 * PostgreSQL's own plan, which raises it again if it gets so far.
 */
#ifndef GG_MUTING_H
#define GG_MUTING_H

/*
 * Does the work, but drops each message that it would send to the client, and sets *dropped at
 * once.  Errors are raised.  The leader of a parallel query drops none, as it relays its workers'.
 */
extern void muted_run(void (*work)(void *), void *argument, bool *dropped);

#endif
