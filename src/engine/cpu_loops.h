/*
 * The loops that cpu.c puts into each CpuVariant.
 *
 * A loop is written once, as an inline function with plain loops over lanes.  A wrapper for each
 * vector unit inlines it, and the compiler vectorizes it for that wrapper's target.
 */
#ifndef GG_CPU_LOOPS_H
#define GG_CPU_LOOPS_H

#include "engine/cpu.h"

/* Calls X(target attribute, name prefix) for each vector unit. */
#ifdef __x86_64__
#define AVX2 __attribute__((target("avx2,popcnt")))
#define AVX512 __attribute__((target("avx512f,popcnt")))
#define VECTOR_UNITS(X) X(, portable) X(AVX2, avx2) X(AVX512, avx512)
#else
#define VECTOR_UNITS(X) X(, portable)
#endif

/* The loops of wide_bfs.h and sets_dfs.h, whose speed depends on how the unit counts bits. */
typedef struct WideLoops
{
	BfsLoop *bfs, *mesh_bfs;
	DfsLoop *dfs, *sets_dfs;
} WideLoops;

#define LOOPS_DECLARE(target, unit)                                                                \
	extern BfsLoop unit##_fused_bfs, unit##_refine, unit##_relate, unit##_measure;                 \
	extern VerticesProject unit##_vertices_project;                                                \
	extern VerticesPack unit##_vertices_pack;                                                      \
	extern PointPack unit##_point_pack;                                                            \
	extern RingsCheck unit##_rings_check;                                                          \
	extern NearEdgesFind unit##_near_edges;                                                        \
	extern CandidatesFind unit##_candidates_find;                                                  \
	extern JoinLoop unit##_quick_pairs, unit##_candidates_judge, unit##_nearest_pairs;             \
	extern DfsLoop unit##_mesh_dfs;                                                                \
	extern const WideLoops unit##_wide;

VECTOR_UNITS(LOOPS_DECLARE)

/* These use a vector bit count, which not every processor with AVX-512 has. */
extern const WideLoops avx512_counting_wide;

/* One loop serves all units, as it calls CpuVariant.test for its vector work. */
extern BfsLoop plane_bfs;

#endif
