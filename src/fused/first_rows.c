#include "postgres.h"

#include "fused/first_rows.h"

bool
sides_may_join(Side *sides, uint32 outer_side)
{
	const FusedSpec *spec = sides->spec;
	Side *outer = &sides[outer_side], *inner = &sides[1 - outer_side];
	bool lacks_partners;

	if (!spec->is_unindexed && !child_rows_have_keys(outer->rows) &&
		!child_rows_have_keys(inner->rows))
		return true;
	if (!inner->reads_heap && !child_rows_remain(outer->rows))
		return false;
	lacks_partners = !outer->reads_heap && !child_rows_remain(inner->rows);
	child_rows_skip_keys(outer->rows, lacks_partners);
	return spec->type == FUSED_LEFT || spec->type == FUSED_ANTI || !lacks_partners;
}

NullableDatum
side_first_key(Side *side)
{
	TupleTableSlot *row = child_rows_peek(side->rows);
	int place = list_nth_int(side->spec->column_places, side->spec->sides[side->number].key - 1);
	NullableDatum key = {0, true};

	if (row != NULL)
		key.value = slot_getattr(row, place, &key.isnull);
	return key;
}

void
probe_side_sample(Side *probe, const Condition *condition)
{
	ValueSummary summary = {VALUE_OTHER};
	NullableDatum key;

	if (probe->reads_heap || probe->spec->test != GG_TEST_GEOMETRY ||
		(key = side_first_key(probe)).isnull)
		return;
	condition->reader->summarize(key.value, &summary);
	probe->has_points = summary.kind == VALUE_POINT;
}
