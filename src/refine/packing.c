#include "postgres.h"

#include "access/detoast.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#include "common/memory.h"
#include "compat.h"
#include "engine/grid.h"
#include "refine/packing.h"

#define MOST_SMALL_BYTES 1024
#define CHUNK_BYTES (64 * 1024)

/* A vertex takes 16 bytes or more in a value, and about 30 when packed. */
#define PACKED_GROWTH 2

PackArena
pack_arena_make(void)
{
	return (PackArena){AllocSetContextCreate(CurrentMemoryContext, "gpugist packed geometries",
											 ALLOCSET_SMALL_SIZES)};
}

void
pack_arena_reset(PackArena *arena)
{
	MemoryContextReset(arena->memory);
	*arena = (PackArena){arena->memory};
}

static char *
arena_take(PackArena *arena, Size bytes)
{
	Assert(bytes % GG_ROW_BYTES == 0);
	if (unlikely(bytes > (Size) (arena->end - arena->next)))
	{
		MemoryContext before = MemoryContextSwitchTo(arena->memory);

		arena->next = batch_array(Max(bytes, CHUNK_BYTES));
		arena->end = arena->next + Max(bytes, CHUNK_BYTES);
		MemoryContextSwitchTo(before);
	}
	arena->bytes += bytes;
	arena->next += bytes;
	return arena->next - bytes;
}

bool
value_is_small(Datum value)
{
	const char *bytes = DatumGetPointer(value);

	return !VARATT_IS_EXTERNAL(bytes) && !VARATT_IS_COMPRESSED(bytes) &&
		   VARSIZE_ANY(bytes) <= MOST_SMALL_BYTES;
}

Size
value_packed_bytes(Datum value)
{
	return Max(PACKED_GROWTH * toast_raw_datum_size(value),
			   sizeof(GgGeometry) + sizeof(GgVertexBlock));
}

static bool
plane_prepare(GgGeometry *packed, const Geometry *geometry)
{
	if (!geometry_pack(packed, geometry))
		return false;
	for (uint32 first = 0; packed->dimension == GG_AREAS && first < packed->block_count;
		 first += BLOCKS_A_CHECK)
	{
		CHECK_FOR_INTERRUPTS();
		if (!geometry_check(packed, first))
			return false;
	}
	return true;
}

static bool
sphere_prepare(GgGeometry *packed, const Geometry *geometry)
{
	void *scratch = palloc_extended(projected_bytes(geometry), MCXT_ALLOC_HUGE);
	Geometry projected;
	float tolerance;
	bool taken = geometry_project(geometry, scratch, (Projection *) geometry_projection(packed),
								  &projected, &tolerance);

	CHECK_FOR_INTERRUPTS();
	taken = taken && plane_prepare(packed, &projected);
	if (taken)
		geometry_blur(packed, tolerance);
	pfree(scratch);
	return taken;
}

bool
geometry_prepare(GgGeometry *packed, const Geometry *geometry, bool on_sphere)
{
	if (!(on_sphere ? sphere_prepare : plane_prepare)(packed, geometry))
		return false;
	if (packed->block_count > 1)
		grid_build(packed);
	return true;
}

PreparedGeometry
small_value_pack(PackArena *arena, const ValueReader *reader, Datum value)
{
	MemoryContext before = MemoryContextSwitchTo(arena->memory);
	Size head = reader->spheroid != NULL ? sizeof(Projection) : 0;
	PreparedGeometry prepared = {0};
	Geometry geometry;
	Ring one;

	Assert(value_is_small(value));
	prepared.is_readable = reader->geometry(value, &geometry, &one, &prepared.srid);
	if (prepared.is_readable)
	{
		GgGeometry *packed =
			(GgGeometry *) (arena_take(arena, head + geometry_bytes(&geometry)) + head);

		prepared.data = geometry_prepare(packed, &geometry, head > 0) ? packed : NULL;
	}
	MemoryContextSwitchTo(before);
	return prepared;
}

PackedPoint *
point_room(PackArena *arena)
{
	return (PackedPoint *) arena_take(arena, sizeof(PackedPoint));
}

const GgGeometry *
point_pack(PackArena *arena, double x, double y)
{
	PackedPoint *point = point_room(arena);

	return geometry_pack_point(point, x, y) ? &point->geometry : NULL;
}
