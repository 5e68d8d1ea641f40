#include "postgres.h"

#include "access/htup_details.h"

#include "columns/directory.h"

DirectoryDraft
draft_start(uint32 most_pages)
{
	Size line_bytes = most_pages * sizeof(OffsetNumber[MaxHeapTuplesPerPage]);
	Directory *directory =
		palloc(sizeof(Directory) + most_pages * sizeof(DirectoryPage) + line_bytes);

	memset(directory, 0, sizeof(Directory));
	return (DirectoryDraft){directory, (OffsetNumber *) &directory->pages[most_pages]};
}

void
draft_add(DirectoryDraft *draft, BlockNumber block, XLogRecPtr lsn, const OffsetNumber *lines,
		  uint32 count)
{
	Directory *directory = draft->directory;
	DirectoryPage *page = &directory->pages[directory->page_count++];

	Assert(count <= MaxHeapTuplesPerPage && (char *) (page + 1) <= (char *) draft->lines);
	*page = (DirectoryPage){lsn, block, directory->row_count, count, LINES_UNLISTED};
	directory->row_count += count;
	if (count > 0 && lines[count - 1] != count)
	{
		page->first_line = directory->line_count;
		memcpy(draft->lines + directory->line_count, lines, count * sizeof(OffsetNumber));
		directory->line_count += count;
	}
}

Directory *
draft_finish(DirectoryDraft *draft)
{
	Directory *directory = draft->directory;

	memmove(&directory->pages[directory->page_count], draft->lines,
			directory->line_count * sizeof(OffsetNumber));
	return directory;
}

Size
directory_bytes(const Directory *directory)
{
	return sizeof(Directory) + directory->page_count * sizeof(DirectoryPage) +
		   directory->line_count * sizeof(OffsetNumber);
}

/* It is the last page that starts at or before the row, since an empty one starts with the next. */
const DirectoryPage *
directory_page_of(const Directory *directory, uint32 row)
{
	const DirectoryPage *page = directory->pages;

	Assert(row < directory->row_count);
	for (uint32 count = directory->page_count; count > 1; count -= count / 2)
		page += page[count / 2].first_row <= row ? count / 2 : 0;
	return page;
}

const OffsetNumber *
directory_lines(const Directory *directory, const DirectoryPage *page)
{
	static OffsetNumber every_line[MaxHeapTuplesPerPage];

	if (page->first_line != LINES_UNLISTED)
		return (const OffsetNumber *) &directory->pages[directory->page_count] + page->first_line;
	if (unlikely(every_line[0] == InvalidOffsetNumber))
		for (int i = 0; i < MaxHeapTuplesPerPage; i++)
			every_line[i] = (OffsetNumber) (FirstOffsetNumber + i);
	return every_line;
}
