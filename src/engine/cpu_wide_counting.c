/* The loops of wide queries for AVX-512 with a vector bit count. */
#include "engine/cpu_loops.h"

#ifdef __x86_64__
#include "engine/wide_loops.h"

WIDE_LOOPS(__attribute__((target("avx512f,avx512bw,avx512dq,avx512vl,avx512vpopcntdq,popcnt"))),
		   avx512_counting)
#endif
