/* Packing SQL values for the tests between two geometries. */
#ifndef GG_PACKING_H
#define GG_PACKING_H

#include "opclass/predicates.h"

/* Memory for small packed geometries, which are dropped all together. */
typedef struct PackArena
{
	MemoryContext memory;
	char *next, *end;
	Size bytes; /* that it has given out */
} PackArena;

/* Allocates in the current memory context. */
extern PackArena pack_arena_make(void);
extern void pack_arena_reset(PackArena *arena);

/* Is a value quicker to pack again than to find in a cache? */
extern bool value_is_small(Datum value);

/* Returns about how many bytes a value takes when it is packed. */
extern Size value_packed_bytes(Datum value);

/*
 * Packs a geometry into geometry_bytes() bytes, and checks it if it is an area.  One on the sphere
 * is projected, and needs room for its Projection before them.  Returns false if the kernels do not
 * take it.  It can be cancelled.
 */
extern bool geometry_prepare(GgGeometry *packed, const Geometry *geometry, bool on_sphere);

/* A value in a form that kernels can test. */
typedef struct PreparedGeometry
{
	const void *data; /* NULL if the kernels do not take it */
	int32 srid;
	bool is_readable; /* it is well formed, and its SRID is known */
} PreparedGeometry;

/* Packs a value into the arena. */
extern PreparedGeometry small_value_pack(PackArena *arena, const ValueReader *reader, Datum value);

/* Returns memory for a point, which geometry_pack_point() may fill. */
extern PackedPoint *point_room(PackArena *arena);

/* Returns a point in the arena, or NULL if the kernels do not take it. */
extern const GgGeometry *point_pack(PackArena *arena, double x, double y);

#endif
