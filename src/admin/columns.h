/* The part of gpugist.prewarm() that makes column images. */
#ifndef GG_ADMIN_COLUMNS_H
#define GG_ADMIN_COLUMNS_H

/*
 * Caches the key images that joins are likely to want of a table's all-visible pages.  The caller
 * has locked the table.  Returns false if it shares no images, or has no column that a join could
 * match rows by.
 */
extern bool columns_prewarm(Oid table);

#endif
