/* Seeded random numbers, and memory, for tests and benchmarks. */
#ifndef GG_TEST_RANDOM_H
#define GG_TEST_RANDOM_H

#include <stddef.h>
#include <stdint.h>

/* Seeds the generator with GPUGIST_SEED, or else 1, and prints the seed. */
extern void random_seed(void);

extern uint32_t random_below(uint32_t limit);

/* Returns a number from 0 up to 1. */
extern double random_unit(void);

/* Returns zeroed memory, aligned to a page.  Aborts if there is none. */
extern void *must_alloc(size_t count, size_t size);

#endif
