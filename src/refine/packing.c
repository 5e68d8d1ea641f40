#include "postgres.h"

#include "access/detoast.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#include "common/memory.h"
#include "compat.h"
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

static GgGeometry *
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
	return (GgGeometry *) (arena->next - bytes);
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

bool
geometry_prepare(GgGeometry *packed, const Geometry *geometry)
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

static const GgGeometry *
arena_pack(PackArena *arena, const Geometry *geometry)
{
	GgGeometry *packed = arena_take(arena, geometry_bytes(geometry));

	return geometry_prepare(packed, geometry) ? packed : NULL;
}

const GgGeometry *
small_value_pack(PackArena *arena, const ValueReader *reader, Datum value)
{
	MemoryContext before = MemoryContextSwitchTo(arena->memory);
	Geometry geometry;
	Ring one;
	int32 srid;
	bool read = reader->geometry(value, &geometry, &one, &srid);

	Assert(value_is_small(value));
	MemoryContextSwitchTo(before);
	return read ? arena_pack(arena, &geometry) : NULL;
}

const GgGeometry *
point_pack(PackArena *arena, double x, double y)
{
	double xy[] = {x, y};

	return arena_pack(arena, &(Geometry){{&(Ring){(char *) xy, 1}, 1, sizeof(xy)}, GG_POINTS});
}
