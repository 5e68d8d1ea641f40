#include "support/random.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define PAGE 4096

void
random_seed(void)
{
	const char *text = getenv("GPUGIST_SEED");
	long seed = text != NULL ? strtol(text, NULL, 10) : 1;

	fprintf(stderr, "GPUGIST_SEED=%ld\n", seed);
	srand48(seed);
}

uint32_t
random_below(uint32_t limit)
{
	return (uint32_t) (drand48() * limit);
}

double
random_unit(void)
{
	return drand48();
}

void *
must_alloc(size_t count, size_t size)
{
	size_t bytes = (count * size / PAGE + 1) * PAGE;
	void *memory = aligned_alloc(PAGE, bytes);

	if (memory == NULL)
		abort();
	return memset(memory, 0, bytes);
}
