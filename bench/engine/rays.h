#ifndef GG_RAYS_BENCH_H
#define GG_RAYS_BENCH_H

/* Prints how long the nearest hit of a camera's ray takes Embree, the CPU and these devices. */
extern void rays_bench(char **devices, int device_count);

#endif
