#include "engine/cpu.h"

#include <stddef.h>

#ifdef __x86_64__
#include <immintrin.h>
#endif

#include "engine/cpu_loops.h"
#include "engine/dfs_loop.h"

#define PREFETCH_STEPS 48

/* Writes `first` plus the number of each lane of `block` that passes; returns how many did. */
typedef uint32_t (*BlockTest)(const GgBlock *block, const Visit *visit, uint32_t first,
							  uint32_t *passed);

static inline const GgBlock *
step_block(const Visit *visits, Tier tier, uint32_t step)
{
	return visits[step_visit(step)].tiers[tier] + step_place(step);
}

/* The StepsTest that every variant shares.  It is inlined so that `test` is too. */
static inline __attribute__((always_inline)) uint32_t
steps_test(BlockTest test, const Visit *visits, Tier tier, bool prefetch, const uint32_t *steps,
		   uint32_t count, uint32_t *passed)
{
	uint32_t ahead = prefetch ? count : 0;
	uint32_t total = 0;

	for (uint32_t i = 0; i < ahead && i < PREFETCH_STEPS; i++)
		block_prefetch(step_block(visits, tier, steps[i]));
	for (uint32_t i = 0; i < count; i++)
	{
		uint32_t visit = step_visit(steps[i]);

		if (i + PREFETCH_STEPS < ahead)
			block_prefetch(step_block(visits, tier, steps[i + PREFETCH_STEPS]));
		total += test(step_block(visits, tier, steps[i]), &visits[visit],
					  step_make(visit, step_place(steps[i]) * GG_LANES), passed + total);
	}
	return total;
}

#define PLANE_DFS(target, unit)                                                                    \
	target static TraversalStatus unit##_plane_dfs(DfsBatch *dfs_batch, const GgNode *nodes,       \
												   uint32_t *budget)                               \
	{                                                                                              \
		return dfs_batch->query.keep <= GG_FEW                                                     \
				   ? dfs_advance(GG_DFS_FEW, dfs_batch, nodes, budget)                             \
				   : dfs_advance(GG_DFS_MANY, dfs_batch, nodes, budget);                           \
	}

VECTOR_UNITS(PLANE_DFS)

static inline uint32_t
portable_block(const GgBlock *block, const Visit *visit, uint32_t first, uint32_t *passed)
{
	uint32_t total = 0;

	for (uint32_t mask = block_test(block, visit->limits, visit->nan_lanes != 0); mask != 0;
		 mask &= mask - 1)
		passed[total++] = first + gg_lowest_bit(mask);
	return total;
}

static uint32_t
portable_test(const Visit *visits, Tier tier, bool prefetch, const uint32_t *steps, uint32_t count,
			  uint32_t *passed)
{
	return steps_test(portable_block, visits, tier, prefetch, steps, count, passed);
}

#ifdef __x86_64__

/* For each mask of eight lanes, the numbers of its lanes, a byte each. */
static uint64_t mask_lanes[256];

static void
mask_lanes_fill(void)
{
	for (unsigned mask = 0; mask < 256; mask++)
		for (int lane = 7; lane >= 0; lane--)
			if (mask >> lane & 1)
				mask_lanes[mask] = mask_lanes[mask] << 8 | (uint64_t) lane;
}

AVX2 static inline uint32_t
avx2_block(const GgBlock *block, const Visit *visit, uint32_t first, uint32_t *passed)
{
	uint32_t total = 0;

	for (unsigned half = 0; half < GG_LANES; half += 8)
	{
		__m256 xlo = _mm256_load_ps(block->xlo + half);
		__m256 low =
			_mm256_and_ps(_mm256_cmp_ps(xlo, _mm256_set1_ps(visit->limits.xlo), _CMP_LE_OQ),
						  _mm256_cmp_ps(_mm256_load_ps(block->ylo + half),
										_mm256_set1_ps(visit->limits.ylo), _CMP_LE_OQ));
		__m256 high = _mm256_and_ps(_mm256_cmp_ps(_mm256_load_ps(block->xhi + half),
												  _mm256_set1_ps(visit->limits.xhi), _CMP_GE_OQ),
									_mm256_cmp_ps(_mm256_load_ps(block->yhi + half),
												  _mm256_set1_ps(visit->limits.yhi), _CMP_GE_OQ));
		uint32_t nans = (uint32_t) _mm256_movemask_ps(_mm256_cmp_ps(xlo, xlo, _CMP_UNORD_Q));
		uint32_t mask =
			(uint32_t) _mm256_movemask_ps(_mm256_and_ps(low, high)) | (nans & visit->nan_lanes);
		__m256i lanes = _mm256_cvtepu8_epi32(_mm_loadl_epi64((const __m128i *) &mask_lanes[mask]));

		_mm256_storeu_si256((__m256i *) (passed + total),
							_mm256_add_epi32(lanes, _mm256_set1_epi32((int) (first + half))));
		total += gg_bit_count(mask);
	}
	return total;
}

AVX2 static uint32_t
avx2_test(const Visit *visits, Tier tier, bool prefetch, const uint32_t *steps, uint32_t count,
		  uint32_t *passed)
{
	return steps_test(avx2_block, visits, tier, prefetch, steps, count, passed);
}

AVX512 static inline uint32_t
avx512_block(const GgBlock *block, const Visit *visit, uint32_t first, uint32_t *passed)
{
	__m512 xlo = _mm512_load_ps(block->xlo);
	__m512i lanes = _mm512_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
	__mmask16 mask = _mm512_cmp_ps_mask(xlo, _mm512_set1_ps(visit->limits.xlo), _CMP_LE_OQ);

	mask = _mm512_mask_cmp_ps_mask(mask, _mm512_load_ps(block->ylo),
								   _mm512_set1_ps(visit->limits.ylo), _CMP_LE_OQ);
	mask = _mm512_mask_cmp_ps_mask(mask, _mm512_load_ps(block->xhi),
								   _mm512_set1_ps(visit->limits.xhi), _CMP_GE_OQ);
	mask = _mm512_mask_cmp_ps_mask(mask, _mm512_load_ps(block->yhi),
								   _mm512_set1_ps(visit->limits.yhi), _CMP_GE_OQ);
	if (visit->nan_lanes != 0)
		mask |= _mm512_cmp_ps_mask(xlo, xlo, _CMP_UNORD_Q);
	/* Compressing straight to memory is microcoded on some processors. */
	lanes = _mm512_add_epi32(lanes, _mm512_set1_epi32((int) first));
	_mm512_storeu_si512(passed, _mm512_mask_compress_epi32(lanes, mask, lanes));
	return gg_bit_count(mask);
}

AVX512 static uint32_t
avx512_test(const Visit *visits, Tier tier, bool prefetch, const uint32_t *steps, uint32_t count,
			uint32_t *passed)
{
	return steps_test(avx512_block, visits, tier, prefetch, steps, count, passed);
}

#endif

#define VARIANT(unit, wide)                                                                        \
	((CpuVariant){#unit, unit##_test,                                                              \
				  .bfs = {[LOOP_PLANE] = plane_bfs,                                                \
						  [LOOP_FUSED] = unit##_fused_bfs,                                         \
						  [LOOP_REFINE] = unit##_refine,                                           \
						  [LOOP_RELATE] = unit##_relate,                                           \
						  [LOOP_MEASURE] = unit##_measure,                                         \
						  [LOOP_WIDE] = (wide)->bfs,                                               \
						  [LOOP_SETS] = (wide)->bfs,                                               \
						  [LOOP_MESH] = (wide)->mesh_bfs},                                         \
				  .dfs = {[LOOP_PLANE] = unit##_plane_dfs,                                         \
						  [LOOP_WIDE] = (wide)->dfs,                                               \
						  [LOOP_SETS] = (wide)->sets_dfs,                                          \
						  [LOOP_MESH] = unit##_mesh_dfs},                                          \
				  .vertices_pack = unit##_vertices_pack, .point_pack = unit##_point_pack,          \
				  .vertices_project = unit##_vertices_project, .rings_check = unit##_rings_check,  \
				  .near_edges = unit##_near_edges,                                                 \
				  .join = {unit##_candidates_find, unit##_quick_pairs, unit##_candidates_judge,    \
						   unit##_nearest_pairs}})

const CpuVariant *
cpu_variants(void)
{
	static CpuVariant usable[4];
	CpuVariant *next = usable;

	if (usable[0].name != NULL)
		return usable;
#ifdef __x86_64__
	mask_lanes_fill();
	if (__builtin_cpu_supports("avx512f"))
	{
		bool counts_bits =
			__builtin_cpu_supports("avx512vpopcntdq") && __builtin_cpu_supports("avx512bw");
		const WideLoops *wide = counts_bits ? &avx512_counting_wide : &avx512_wide;

		*next++ = VARIANT(avx512, wide);
	}
	if (__builtin_cpu_supports("avx2"))
		*next++ = VARIANT(avx2, &avx2_wide);
#endif
	*next = VARIANT(portable, &portable_wide);
	return usable;
}
