/* Seeded random numbers, and memory, for tests and benchmarks. */
#ifndef GG_TEST_RANDOM_H
#define GG_TEST_RANDOM_H

#include <stddef.h>
#include <stdint.h>

/* GPUGIST_SEED, or 1.  Prints it. */
extern void random_seed(void);

extern uint32_t random_below(uint32_t limit);

/* From 0 up to 1. */
extern double random_unit(void);

/* Zeroes, aligned to a page.  Aborts if there is no memory. */
extern void *must_alloc(size_t count, size_t size);

#endif
