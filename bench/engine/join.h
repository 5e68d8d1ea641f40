#ifndef GG_JOIN_BENCH_H
#define GG_JOIN_BENCH_H

/* Prints what these devices add to the kernel of a fused join, with its images resident and not. */
extern void join_bench(char **devices, int device_count);

#endif
