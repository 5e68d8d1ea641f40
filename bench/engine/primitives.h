#ifndef GG_PRIMITIVES_BENCH_H
#define GG_PRIMITIVES_BENCH_H

/* Prints how fast these devices scan and compact words in their own memory, and CUB beside them. */
extern void primitives_bench(char **devices, int device_count);

#endif
