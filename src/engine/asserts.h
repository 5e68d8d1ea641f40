/*
 * Assertions for the code that has no PostgreSQL header, and so no Assert().
 *
 * They are compiled in only with -DGG_ASSERTS, which the unit test programs always have.  A failed
 * one prints its condition and aborts.  A condition must have no side effect.
 */
#ifndef GG_ASSERTS_H
#define GG_ASSERTS_H

#ifdef GG_ASSERTS
#include <stdio.h>
#include <stdlib.h>

static inline __attribute__((cold)) _Noreturn void
assertion_fail(const char *condition, const char *file, int line)
{
	fprintf(stderr, "%s:%d: assertion failed: %s\n", file, line, condition);
	abort();
}

#define GG_ASSERT(condition)                                                                       \
	((condition) ? (void) 0 : assertion_fail(#condition, __FILE__, __LINE__))
#else
#define GG_ASSERT(condition) ((void) sizeof(!(condition)))
#endif

#endif
