#include "postgres.h"

#include "access/detoast.h"
#include "access/heaptoast.h"
#include "executor/executor.h"
#include "miscadmin.h"

#include "refine/operands.h"

bool
outer_operand_is_large(const OuterReader *reader)
{
	bool null;
	Datum value = ExecEvalExpr(reader->value, reader->context, &null);

	return !null && reader->holder.reader->polygon != NULL &&
		   toast_raw_datum_size(value) > TOAST_TUPLE_THRESHOLD;
}

/* Reads the bound row's operand, with any polygon still to be prepared.  Returns the value. */
static inline Datum
operand_read(const OuterReader *reader, Operand *operand)
{
	bool null, no_distance = true;
	Datum value = ExecEvalExpr(reader->value, reader->context, &null);
	Datum given = reader->distance != NULL
					  ? ExecEvalExpr(reader->distance, reader->context, &no_distance)
					  : 0;
	double distance = no_distance ? NO_DISTANCE : DatumGetFloat8(given);
	ValueSummary summary = {VALUE_OTHER};

	if (!null && (reader->distance == NULL || (distance >= 0 && distance < LARGEST_LENGTH)))
		reader->holder.reader->summarize(value, &summary);
	*operand = operand_of(&summary, distance);
	if (summary.kind == VALUE_POINT && !reader->takes_point)
		operand->kind = VALUE_OTHER;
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
	else if (operand->kind == VALUE_POLYGON)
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

	if (prepared_lacks_room(&reader->holder, value))
	{
		if (!first)
			return false;
		prepared_cache_age(reader->holder.cache, stamp);
		prepared_cache_trim(reader->holder.cache);
	}
	prepared = prepared_hold(&reader->holder, value);
	operand->edges = prepared.edges;
	operand->srid = prepared.srid;
	return true;
}

const Operand *
outer_operands_read(OuterReader *reader, ProbeBatch *probes, bool prepares, uint64 stamp)
{
	Operand *operands = scratch_reserve(&reader->operands, probes->count * sizeof(Operand));
	MemoryContext before = MemoryContextSwitchTo(reader->context->ecxt_per_tuple_memory);

	Assert(reader->key_srid == NOT_ON_KEYS || probes->stride * sizeof(GgBox) == sizeof(GgRegion));
	prepared_release(&reader->holder);
	for (uint32 i = 0; i < probes->count; i++)
	{
		Operand *operand = &operands[i];
		Datum value;

		if (probes->kinds[i] != PROBE_BATCHED)
			continue;
		CHECK_FOR_INTERRUPTS();
		ResetExprContext(reader->context);
		outer_row_bind(&probes->outer, i);
		value = operand_read(reader, operand);
		if (operand->kind == VALUE_POLYGON && prepares &&
			!polygon_prepare(reader, value, operand, i == 0, stamp))
		{
			probes->count = i;
			break;
		}
		if (operand->kind == VALUE_POLYGON && operand->edges == NULL)
			operand->kind = VALUE_OTHER;
		if (reader->key_srid != NOT_ON_KEYS)
			region_make(reader, operand, (GgRegion *) probes->boxes + i);
	}
	ResetExprContext(reader->context);
	MemoryContextSwitchTo(before);
	return operands;
}
