/* GCC drops a function that does nothing but prefetch, unless it has some other effect. */
#ifndef GG_PREFETCH_H
#define GG_PREFETCH_H

/* With the arguments of __builtin_prefetch(). */
#define PREFETCH(...)                                                                              \
	do                                                                                             \
	{                                                                                              \
		__builtin_prefetch(__VA_ARGS__);                                                           \
		__asm__ volatile("");                                                                      \
	} while (0)

#endif
