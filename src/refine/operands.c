#include "postgres.h"

#include "access/detoast.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "utils/datum.h"

#include "refine/operands.h"

Size
outer_operand_bytes(const OuterReader *reader)
{
	const ValueReader *type = reader->holder.reader;
	bool null;
	Datum value = ExecEvalExpr(reader->arguments.value, reader->context, &null);

	return null || (type->polygon == NULL && type->geometry == NULL) ? 0
																	 : toast_raw_datum_size(value);
}

/* Reads the bound row's operand, with any polygon still to be prepared.  Returns the value. */
static inline Datum
operand_read(const OuterReader *reader, Operand *operand)
{
	const OuterArguments *arguments = &reader->arguments;
	bool null, no_distance = false, no_choice = false, is_round = false;
	Datum value = ExecEvalExpr(arguments->value, reader->context, &null);
	double distance = NO_DISTANCE;

	if (arguments->distance != NULL)
	{
		distance = DatumGetFloat8(ExecEvalExpr(arguments->distance, reader->context, &no_distance));
		no_distance = no_distance || !distance_is_taken(distance);
	}
	if (arguments->on_spheroid != NULL)
		is_round = !DatumGetBool(ExecEvalExpr(arguments->on_spheroid, reader->context, &no_choice));
	if (null || no_distance || no_choice)
	{
		*operand = (Operand){.kind = VALUE_OTHER};
		return 0;
	}
	operand_set(operand, reader->holder.reader, value, distance);
	operand->is_round = is_round;
	if (operand->kind != VALUE_POINT && reader->holder.reader->geometry != NULL)
		operand->is_large = !value_is_small(value);
	return value;
}

static void
region_make(OuterReader *reader, const Operand *operand, GgRegion *region)
{
	*region = (GgRegion){region->window, .kind = GG_ANY_SHAPE};
	if (operand->srid != reader->key_srid)
		return;
	if (operand_is_circle(operand))
		circle_region(region, operand->x, operand->y, operand->distance);
	else if (operand->kind == VALUE_POLYGON && operand->edges != NULL)
	{
		polygon_region(region, operand->edges, operand->distance);
		region->kind = reader->holder.reader->odd_at_zero ? GG_POLYGON_NOT_AT_ZERO : GG_POLYGON;
		reader->met_polygon = true;
	}
}

/* Returns false if the polygon must wait for room.  The first of a batch makes room for itself. */
static bool
polygon_prepare(OuterReader *reader, Datum value, Operand *operand, bool first, uint64 stamp)
{
	PreparedGeometry prepared;

	if (prepared_lacks_room(&reader->holder, value, FORM_EDGE_INDEX))
	{
		if (!first)
			return false;
		prepared_cache_age(reader->holder.cache, stamp);
		prepared_cache_trim(reader->holder.cache);
	}
	prepared = prepared_hold(&reader->holder, value, FORM_EDGE_INDEX);
	operand->edges = prepared.data;
	operand->srid = prepared.srid;
	return true;
}

/* Keeps the value of a shape, so that it can be packed if a pair needs that. */
static void
value_keep(OuterReader *reader, Datum value, Operand *operand)
{
	const Expr *expression = reader->arguments.value->expr;
	MemoryContext before = MemoryContextSwitchTo(reader->arena.memory);

	operand->value =
		IsA(expression, Param) || IsA(expression, Const) ? value : datumCopy(value, false, -1);
	MemoryContextSwitchTo(before);
	reader->met_shape |= operand->edges == NULL;
}

void
outer_operands_release(OuterReader *reader)
{
	prepared_release(&reader->holder);
	pack_arena_reset(&reader->arena);
}

Operand *
outer_operands_read(OuterReader *reader, ProbeBatch *probes, InnerForecast forecast, uint64 stamp)
{
	Operand *operands = scratch_reserve(&reader->operands, probes->count * sizeof(Operand));
	MemoryContext before = MemoryContextSwitchTo(reader->context->ecxt_per_tuple_memory);
	bool packs = reader->holder.reader->geometry != NULL;
	Size packed_bytes = 0;

	Assert(reader->key_srid == NOT_ON_KEYS || probes->stride * sizeof(GgBox) == sizeof(GgRegion));
	outer_operands_release(reader);
	if ((forecast.shapes || reader->met_shape) && prepared_cache_is_full(reader->holder.cache))
	{
		prepared_cache_age(reader->holder.cache, stamp);
		prepared_cache_trim(reader->holder.cache);
	}
	for (uint32 i = 0; i < probes->count; i++)
	{
		Operand *operand = &operands[i];
		Datum value;

		if (probes->kinds[i] != PROBE_BATCHED)
			continue;
		CHECK_FOR_INTERRUPTS();
		ResetExprContext(reader->context);
		outer_rows_prefetch(&probes->outer, i, probes->count);
		outer_row_bind(&probes->outer, i);
		value = operand_read(reader, operand);
		/* A small polygon that may meet no point gets its edge index only when it does. */
		if (packed_bytes > reader->packed_limit ||
			(operand->kind == VALUE_POLYGON && forecast.points &&
			 !(forecast.shapes && packs && value_is_small(value)) &&
			 !polygon_prepare(reader, value, operand, i == 0, stamp)))
		{
			probes->count = i;
			break;
		}
		if (operand->kind >= VALUE_POLYGON && packs && (forecast.shapes || operand->edges == NULL))
		{
			value_keep(reader, value, operand);
			packed_bytes += value_packed_bytes(value);
		}
		if (reader->key_srid != NOT_ON_KEYS)
			region_make(reader, operand, (GgRegion *) probes->boxes + i);
	}
	ResetExprContext(reader->context);
	MemoryContextSwitchTo(before);
	return operands;
}

void
operand_pack(Operand *operand, PackArena *arena, PreparedHolder *holder)
{
	PreparedGeometry prepared;

	Assert(operand->packed == NULL && (operand->kind == VALUE_POINT || operand->value != 0));
	if (operand->kind == VALUE_POINT)
	{
		operand->packed = point_pack(arena, operand->x, operand->y);
		return;
	}
	operand->is_large = !value_is_small(operand->value);
	prepared = operand->is_large ? prepared_hold(holder, operand->value, FORM_PACKED)
								 : small_value_pack(arena, holder->reader, operand->value);
	operand->packed = prepared.data;
	operand->is_readable = prepared.is_readable;
	if (prepared.is_readable)
		operand->srid = prepared.srid;
	if (prepared.data == NULL)
		operand->value = 0;
}
