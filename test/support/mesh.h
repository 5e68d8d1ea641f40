/* A tree of triangles' images like that of a sorted build, and rays for it, without PostgreSQL. */
#ifndef GG_TEST_MESH_H
#define GG_TEST_MESH_H

#include "support/tree.h"

typedef struct Triangle
{
	float numbers[GG_TRIANGLE_ROWS];
} Triangle;

typedef struct RayProbe
{
	GgProbeHead head;
	GgRay ray;
} RayProbe;

#define RAY_PROBE_BOXES (sizeof(RayProbe) / sizeof(GgBox))

/* Builds a tree with pages of `fanout`.  A hit's block is its triangle's number. */
extern Tree mesh_tree_build(const Triangle *triangles, uint32_t count, uint32_t fanout);

/* Returns a query for this many nearest hits of RayProbes, or for all hits if it is 0. */
extern GgQuery ray_query(uint32_t nearest);

extern RayProbe ray_probe(const float origin[3], const float direction[3], float length);

#endif
