#include "postgres.h"

#include "access/gist_private.h"
#include "storage/bufmgr.h"

#include "index/page.h"
#include "opclass/rounding.h"
#include "search/root.h"

static const ImageEntries *
root_decode(Relation index, const GgOpclass *opclass)
{
	Buffer buffer = ReadBuffer(index, GIST_ROOT_BLKNO);
	const ImageEntries *entries;

	LockBuffer(buffer, GIST_SHARE);
	gistcheckpage(index, buffer);
	entries = page_decode(index, opclass, BufferGetPage(buffer));
	UnlockReleaseBuffer(buffer);
	return entries;
}

bool
root_has_wild_key(Relation index, const GgOpclass *opclass)
{
	const ImageEntries *entries = root_decode(index, opclass);

	for (uint32 i = 0; i < entries->count; i++)
		if (!probe_in_range(entries->boxes[i]))
			return true;
	return false;
}

/* Of the side from `low` to `high`; 0 if that is NaN. */
static double
side_share(double low, double high, double from, double to)
{
	double common = Min(high, to) - Max(low, from);

	return !(common >= 0 && low <= high) ? 0 : low == high ? 1 : common / (high - low);
}

double
root_share(Relation index, const GgOpclass *opclass, GgBox window)
{
	const ImageEntries *entries = root_decode(index, opclass);
	double total = 0;

	for (uint32 i = 0; i < entries->count; i++)
	{
		GgBox key = entries->boxes[i];

		total += side_share(key.xlo, key.xhi, window.xlo, window.xhi) *
				 side_share(key.ylo, key.yhi, window.ylo, window.yhi);
	}
	return total / Max(entries->count, 1);
}
