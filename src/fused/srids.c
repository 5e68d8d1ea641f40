#include "postgres.h"

#include "executor/executor.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#include "common/memory.h"
#include "fused/forms.h"
#include "fused/srids.h"

typedef struct SridForm
{
	ColumnForm form;
	const ValueReader *reader;
} SridForm;

typedef struct SridRow
{
	int32 srid;
	uint32 place;
} SridRow;

static const void *
srids_encode(const ColumnForm *form, const ColumnValues *column, Size *bytes)
{
	int32 *srids = palloc0(*bytes = input_bytes(column->count, true));

	for (uint32 i = 0; i < column->count; i++)
	{
		CHECK_FOR_INTERRUPTS();
		srids[i] =
			column->nulls[i] ? NO_SRID : ((const SridForm *) form)->reader->srid(column->values[i]);
	}
	return srids;
}

/* Key images in the plane tell this without a look at the rows. */
static bool
all_are_alike(const Side *sides)
{
	int32 common = NO_SRID;

	if (sides->spec->is_wide)
		return false;
	for (const Side *side = sides; side < sides + GG_SIDES; side++)
		for (uint32 i = 0; i < side->chunk.part_count; i++)
		{
			int32 own =
				((const GgKeyImage *) side->chunk.parts[i].images[GG_LINK_KEYS].data)->common_srid;

			if (own == MIXED_SRIDS || (own != NO_SRID && common != NO_SRID && own != common))
				return false;
			common = Max(common, own);
		}
	return true;
}

static bool
row_is_scanned(const Side *side, const GgJoin *join, uint32 place)
{
	const char *mask = side->chunk.parts[place_segment(place)].images[GG_LINK_MASK].data;

	return side->number == GG_PROBE_SIDE ? probe_is_scanned((GgJoinView){join}, place)
										 : mask == NULL || mask[place_row(place)];
}

/* Returns how many rows it has listed: those that are scanned, have a value, and are not marked. */
static uint32
rows_list(const Side *side, const ValueReader *reader, const uint8 *marks, const GgJoin *join,
		  SridRow *rows)
{
	SridForm form = {{form_id(FORM_SRIDS, 0, 0), srids_encode}, reader};
	uint32 count = 0;

	for (uint32 i = 0; i < side->chunk.part_count; i++)
	{
		const Part *part = &side->chunk.parts[i];
		const int32 *srids = (const int32 *) part_keys(side, part, &form.form).data;

		for (uint32 row = 0; row < part->segment->count; row++)
			if (srids[row] != NO_SRID && (marks == NULL || !marks[part->first + row]) &&
				row_is_scanned(side, join, i << GG_ROW_BITS | row))
				rows[count++] = (SridRow){srids[row], i << GG_ROW_BITS | row};
	}
	return count;
}

static void
pair_test(const Judge *judge, SridRow probe, SridRow build)
{
	CHECK_FOR_INTERRUPTS();
	judge_load(judge, (GgJoinPair){probe.place, build.place}, true);
	ExecQual(judge->conditions, judge->context);
}

/* A function's other arguments, such as a distance in a column, can be at fault for any pair too.
 */
static void
pairs_test(const Judge *judge, SridRow *const *rows, const uint32 *counts)
{
	const SridRow *builds = rows[GG_BUILD_SIDE];
	uint32 first_other = 0;

	while (first_other < counts[GG_BUILD_SIDE] && builds[first_other].srid == builds->srid)
		first_other++;
	for (uint32 i = 0; i < counts[GG_PROBE_SIDE] && counts[GG_BUILD_SIDE] > 0; i++)
	{
		SridRow probe = rows[GG_PROBE_SIDE][i];

		if (judge->sides->spec->is_wide)
			pair_test(judge, probe, *builds);
		for (uint32 j = probe.srid == builds->srid ? first_other : 0; j < counts[GG_BUILD_SIDE];
			 j++)
			if (builds[j].srid != probe.srid)
				pair_test(judge, probe, builds[j]);
	}
}

void
srids_check(const Judge *judge, const ValueReader *reader, const uint8 *marks, uint32 marked,
			const GgJoin *join)
{
	SridRow *rows[GG_SIDES];
	uint32 counts[GG_SIDES];

	if (all_are_alike(judge->sides))
		return;
	for (uint32 side = 0; side < GG_SIDES; side++)
	{
		rows[side] = (SridRow *) huge_array(judge->sides[side].chunk.row_count * sizeof(SridRow));
		counts[side] =
			rows_list(&judge->sides[side], reader, side == marked ? marks : NULL, join, rows[side]);
	}
	pairs_test(judge, rows, counts);
}
