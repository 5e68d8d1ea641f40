/*
 * A *directory* lists the rows of a segment of heap pages: row numbers count through its pages in
 * order, and through each page's listed lines.  It is one block of memory without pointers, so it
 * can be an image.
 */
#ifndef GG_DIRECTORY_H
#define GG_DIRECTORY_H

#include "access/xlogdefs.h"
#include "storage/block.h"
#include "storage/off.h"

/* In DirectoryPage.first_line: the page's rows are at lines 1, 2, 3 and so on. */
#define LINES_UNLISTED PG_UINT32_MAX

typedef struct DirectoryPage
{
	XLogRecPtr lsn;
	BlockNumber block;
	uint32 first_row, row_count;
	uint32 first_line; /* in the line numbers that follow the pages */
} DirectoryPage;

typedef struct Directory
{
	uint32 page_count, line_count;
	uint32 row_count, unused;
	DirectoryPage pages[FLEXIBLE_ARRAY_MEMBER];
} Directory;

/* A directory that is being written. */
typedef struct DirectoryDraft
{
	Directory *directory;
	OffsetNumber *lines;
} DirectoryDraft;

/* Starts a draft in the current memory context. */
extern DirectoryDraft draft_start(uint32 most_pages);

/* Adds a page after the others.  Its lines are in order. */
extern void draft_add(DirectoryDraft *draft, BlockNumber block, XLogRecPtr lsn,
					  const OffsetNumber *lines, uint32 count);

/* Returns the directory, which the caller may pass to pfree(). */
extern Directory *draft_finish(DirectoryDraft *draft);

extern Size directory_bytes(const Directory *directory);

/* Returns the page that has a row. */
extern const DirectoryPage *directory_page_of(const Directory *directory, uint32 row);

/* Returns the line numbers of a page's rows. */
extern const OffsetNumber *directory_lines(const Directory *directory, const DirectoryPage *page);

#endif
