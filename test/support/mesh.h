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

/* A hit's block is its triangle's number. */
extern Tree mesh_tree_build(const Triangle *triangles, uint32_t count, uint32_t fanout);

/* For so many nearest hits of RayProbes, or with 0 for all. */
extern GgQuery ray_query(uint32_t nearest);

extern RayProbe ray_probe(const float origin[3], const float direction[3], float length);

#endif
