#include "postgres.h"

#include "access/gist_private.h"
#include "common/hashfn.h"
#include "storage/bufmgr.h"
#include "utils/rel.h"

#include "opclass/byte_strings.h"
#include "opclass/families.h"
#include "tree/page.h"
#include "tree/root.h"

typedef struct Survey
{
	const GgBox *windows;
	int window_count;
	int count, dimensions;
	bool non_finite;
	double share;
} Survey;

/* Returns the fraction of [low, high] that lies in [from, to], or 0 if low or high is NaN. */
static double
side_share(double low, double high, double from, double to)
{
	double common = Min(high, to) - Max(low, from);

	return !(common >= 0 && low <= high) ? 0 : low == high ? 1 : common / (high - low);
}

static void
shape_survey(const GgShape *shape, GgFamily family, Survey *survey)
{
	survey->count++;
	survey->non_finite |= (shape->flags & GG_SHAPE_NON_FINITE) != 0;
	if (family == GG_BOXES || family == GG_STRINGS)
		survey->dimensions = Max(survey->dimensions, shape->dimensions);
	for (int i = 0; family == GG_PLANE && i < survey->window_count; i++)
		survey->share += side_share(shape->box.xlo, shape->box.xhi, survey->windows[i].xlo,
									survey->windows[i].xhi) *
						 side_share(shape->box.ylo, shape->box.yhi, survey->windows[i].ylo,
									survey->windows[i].yhi);
}

static Survey
root_survey(Relation index, const Layout *layout, int column, const GgBox *windows,
			int window_count)
{
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "gpugist root", ALLOCSET_DEFAULT_SIZES);
	MemoryContext before = MemoryContextSwitchTo(scratch);
	Buffer buffer = ReadBuffer(index, GIST_ROOT_BLKNO);
	Survey survey = {windows, window_count};
	GgShape shape;
	Page page;

	LockBuffer(buffer, GIST_SHARE);
	gistcheckpage(index, buffer);
	page = PageGetTempPageCopy(BufferGetPage(buffer));
	UnlockReleaseBuffer(buffer);
	for (Size line = FirstOffsetNumber; line <= PageGetMaxOffsetNumber(page); line++)
	{
		KeyState state =
			tuple_shape(index, layout, (IndexTuple) PageGetItem(page, PageGetItemId(page, line)),
						column, GistPageIsLeaf(page), &shape);

		survey.non_finite |= state == KEY_MALFORMED;
		if (state == KEY_SOUND)
			shape_survey(&shape, layout->columns[column].opclass->family, &survey);
	}
	MemoryContextSwitchTo(before);
	MemoryContextDelete(scratch);
	return survey;
}

bool
root_has_non_finite_key(Relation index, const Layout *layout, int column)
{
	return layout->columns[column].opclass->family != GG_SETS &&
		   root_survey(index, layout, column, NULL, 0).non_finite;
}

double
root_share(Relation index, const Layout *layout, const GgBox *windows, int count)
{
	Survey survey = root_survey(index, layout, 0, windows, count);

	return survey.share / Max(survey.count, 1);
}

bool
column_open(Layout *layout, Relation index, int place)
{
	Column *column = &layout->columns[place];
	GgColumn *info = &column->info;
	GgFamily family = column->opclass->family;
	int most_width = family_methods[family]->most_width;

	info->options = RelationGetIndexAttOptions(index, true)[place];
	if (OidIsValid(index_getprocid(index, (AttrNumber) (place + 1), GIST_COMPRESS_PROC)))
	{
		info->compress = palloc(sizeof(FmgrInfo));
		fmgr_info_copy(info->compress,
					   index_getprocinfo(index, (AttrNumber) (place + 1), GIST_COMPRESS_PROC),
					   CurrentMemoryContext);
	}
	if (column->opclass->setup != NULL && column->opclass->setup(info) != NULL)
		return false;
	if (family == GG_PLANE)
		info->width = 2;
	if ((family == GG_BOXES || family == GG_STRINGS) && info->width == 0)
	{
		int dimensions = root_survey(index, layout, place, NULL, 0).dimensions;

		info->width = Max(dimensions, 1);
	}
	return most_width == 0 || (info->width > 0 && info->width <= most_width && info->hashes > 0 &&
							   info->hashes <= GG_MOST_HASHES);
}

static GgPart *
part_add(Layout *layout, GgFamily family, const GgColumn *info)
{
	GgPart *part = &layout->parts[layout->part_count];

	*part = (GgPart){family, layout->part_count++, info->width, info->hashes, layout->rows};
	layout->rows += part_rows(*part);
	return part;
}

bool
layout_open(Layout *layout, Relation index)
{
	layout->rows = layout->plane != NULL ? 0 : 1;
	for (int i = 0; i < layout->column_count; i++)
	{
		Column *column = &layout->columns[i];
		const GgColumn *info = &column->info;

		if (column->opclass == NULL)
			continue;
		if (layout->plane == NULL && !column_open(layout, index, i))
			return false;
		layout->id =
			hash_combine(layout->id, hash_bytes((const unsigned char *) column->opclass->name,
												(int) strlen(column->opclass->name)));
		layout->id = hash_combine(
			layout->id,
			hash_bytes((const unsigned char *) (int[]){i, info->width, info->hashes, info->own},
					   sizeof(int[4])));
		if (layout->plane != NULL)
			break;
		column->part = part_add(layout, column->opclass->family, info);
	}
	for (Column *column = layout->columns;
		 column < layout->columns + layout->column_count && layout->part_count < GG_MOST_PARTS;
		 column++)
		if (column->opclass != NULL && column->opclass->family == GG_STRINGS)
			column->signature_part = part_add(layout, GG_SETS, &string_signature);
	return layout->rows <= GG_MOST_ROWS;
}
