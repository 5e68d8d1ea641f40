/*
 * The few spellings in which C, CUDA and OpenCL C differ.  OpenCL has no include path: its back
 * end concatenates these headers, so each guards its #include lines.
 */
#ifndef GG_PORTABLE_H
#define GG_PORTABLE_H

#if defined(__OPENCL_VERSION__)
#pragma OPENCL FP_CONTRACT OFF

typedef uchar uint8_t;
typedef ushort uint16_t;
typedef uint uint32_t;
typedef ulong uint64_t;
typedef int int32_t;
typedef long int64_t;
#ifndef NULL
#define NULL 0
#endif
#define GG_GLOBAL __global
#define GG_INLINE static inline
#define GG_KERNEL __kernel
#define GG_LOCAL __local
#define GG_LOCAL_DATA __local
#define GG_FEW_REGISTERS
#define gg_group_wait() barrier(CLK_LOCAL_MEM_FENCE)
#define gg_group_thread() ((uint32_t) get_local_id(0))
#define gg_group_first() ((uint32_t) (get_group_id(0) * get_local_size(0)))
#define GG_UNROLL _Pragma("unroll")
#define gg_aligned(pointer) ((__global const void *) ((size_t) (pointer) & ~(size_t) 15))
#define gg_thread() ((uint32_t) get_global_id(0))
#define gg_threads() ((uint32_t) get_global_size(0))
#define gg_atomic_add(counter, n) atomic_add(counter, n)
#define gg_atomic_or(word, bits) atomic_or(word, bits)
#define gg_atomic_swap_if(word, old, new) atomic_cmpxchg(word, old, new)
#define GG_ON_DEVICE
#define gg_bit_count(mask) popcount(mask)
#define gg_lowest_bit(mask) (31u - clz((mask) & (0u - (mask))))
#define gg_abs(x) fabs(x)
#define gg_sqrt(x) sqrt(x)
#define gg_max(a, b) fmax(a, b)
#define gg_float_bits(x) as_uint(x)
#define gg_bits_float(x) as_float(x)
#define GG_VECTORIZE GG_UNROLL
#define GG_VECTORIZE_LONG _Pragma("unroll 1")
#define GG_OVERLAP_LOADS _Pragma("unroll 4")

#elif defined(__CUDACC__)
#include <stdint.h>
#define GG_GLOBAL
#define GG_INLINE static __device__ __forceinline__
#define GG_KERNEL static __global__
#define GG_LOCAL
#define GG_LOCAL_DATA __shared__
#define GG_FEW_REGISTERS __launch_bounds__(GG_GROUP, 4)
#define gg_group_wait() __syncthreads()
#define gg_group_thread() threadIdx.x
#define gg_group_first() (blockIdx.x * blockDim.x)
#define GG_UNROLL _Pragma("unroll")
#define gg_aligned(pointer)                                                                        \
	__cvta_global_to_generic(__cvta_generic_to_global(pointer) & ~(size_t) 15)
#define gg_thread() (blockIdx.x * blockDim.x + threadIdx.x)
#define gg_threads() (gridDim.x * blockDim.x)
#define gg_atomic_add(counter, n) atomicAdd(counter, n)
#define gg_atomic_or(word, bits) atomicOr(word, bits)
#define gg_atomic_swap_if(word, old, new) atomicCAS(word, old, new)
#define GG_ON_DEVICE
#define gg_bit_count(mask) ((uint32_t) __popc(mask))
#define gg_lowest_bit(mask) ((uint32_t) __ffs(mask) - 1u)
#define gg_abs(x) fabsf(x)
#define gg_sqrt(x) sqrtf(x)
#define gg_max(a, b) fmaxf(a, b)
#define gg_float_bits(x) __float_as_uint(x)
#define gg_bits_float(x) __uint_as_float(x)
#define GG_VECTORIZE GG_UNROLL
#define GG_VECTORIZE_LONG _Pragma("unroll 4")
#define GG_OVERLAP_LOADS _Pragma("unroll 4")

#else
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#define GG_GLOBAL
#define GG_INLINE static inline __attribute__((always_inline))
#define GG_UNROLL _Pragma("GCC unroll 16")
#define GG_OVERLAP_LOADS

/* Asks GCC to vectorize the next loop over lanes, which it must not unroll first. */
#define GG_VECTORIZE _Pragma("GCC ivdep")

/* The same, for a body that is too long for devices to unroll. */
#define GG_VECTORIZE_LONG GG_VECTORIZE
#define gg_bit_count(mask) ((uint32_t) __builtin_popcount(mask))
#define gg_lowest_bit(mask) ((uint32_t) __builtin_ctz(mask))
#define gg_abs(x) __builtin_fabsf(x)
#define gg_sqrt(x) __builtin_sqrtf(x)

/* Gives `b` if `a` is NaN. */
GG_INLINE float
gg_max(float a, float b)
{
	return a > b ? a : b;
}

typedef union GgFloatBits
{
	float value;
	uint32_t bits;
} GgFloatBits;

#define gg_float_bits(x) ((GgFloatBits){.value = (x)}.bits)
#define gg_bits_float(x) ((GgFloatBits){.bits = (x)}.value)

#endif

#endif
