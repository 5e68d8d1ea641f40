/* The wide loops for each vector unit; on x86, for those that have no bit count. */
#ifdef __x86_64__
#define GG_COUNT_BY_SUMS
#endif
#include "engine/wide_loops.h"

WIDE_LOOPS(, portable_wide, portable_mesh_dfs);
#ifdef __x86_64__
WIDE_LOOPS(AVX2, avx2_wide, avx2_mesh_dfs);
WIDE_LOOPS(AVX512, avx512_wide, avx512_mesh_dfs);
#endif
