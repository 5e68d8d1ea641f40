/*
 * The few spellings in which C, CUDA and OpenCL C differ.  OpenCL has no include path: its back
 * end concatenates these headers, so each guards its #include lines.
 */
#ifndef GG_PORTABLE_H
#define GG_PORTABLE_H

#if defined(__OPENCL_VERSION__)
typedef uchar uint8_t;
typedef ushort uint16_t;
typedef uint uint32_t;
typedef ulong uint64_t;
#define GG_GLOBAL __global
#define GG_INLINE static inline
#define GG_INLINE_DEVICE static inline
#define GG_KERNEL __kernel
#define GG_UNROLL _Pragma("unroll")
#define gg_thread() ((uint32_t) get_global_id(0))
#define gg_threads() ((uint32_t) get_global_size(0))
#define gg_atomic_add(counter, n) atomic_add(counter, n)
#define gg_bit_count(mask) popcount(mask)
#define gg_lowest_bit(mask) (31u - clz((mask) & (0u - (mask))))
#define gg_abs(x) fabs(x)

#elif defined(__CUDACC__)
#include <stdint.h>
#define GG_GLOBAL
#define GG_INLINE static __host__ __device__ __forceinline__
#define GG_INLINE_DEVICE static __device__ __forceinline__
#define GG_KERNEL static __global__
#define GG_UNROLL _Pragma("unroll")
#define gg_thread() (blockIdx.x * blockDim.x + threadIdx.x)
#define gg_threads() (gridDim.x * blockDim.x)
#define gg_atomic_add(counter, n) atomicAdd(counter, n)
#define gg_bit_count(mask) ((uint32_t) __popc(mask))
#define gg_lowest_bit(mask) ((uint32_t) __ffs(mask) - 1u)
#define gg_abs(x) fabsf(x)

#else
#include <stdbool.h>
#include <stdint.h>
#define GG_GLOBAL
#define GG_INLINE static inline
#define GG_UNROLL
#define gg_bit_count(mask) ((uint32_t) __builtin_popcount(mask))
#define gg_lowest_bit(mask) ((uint32_t) __builtin_ctz(mask))
#define gg_abs(x) __builtin_fabsf(x)
#endif

#endif
