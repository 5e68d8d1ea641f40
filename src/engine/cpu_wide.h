/* The walks and dives of wide queries, once for each kind of vector unit. */
#ifndef GG_CPU_WIDE_H
#define GG_CPU_WIDE_H

#include "engine/cpu.h"

extern const WideLoops portable_wide, avx2_wide, avx512_wide;

/* With a vector bit count, which not all of AVX-512 has. */
extern const WideLoops avx512_counting_wide;

#endif
