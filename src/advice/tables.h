/* What state a search's tables are in, and the statements that would better it. */
#ifndef GG_TABLES_H
#define GG_TABLES_H

#include "advice/site.h"
#include "advice/spatial.h"

/* An argument of a search's condition that is a table's column, or is computed from its row alone.
 */
typedef struct TableKey
{
	Oid table; /* InvalidOid if the argument is no such thing */
	int place; /* in the range table */
	Node *key; /* with 1 in place of that */
	Oid opno;  /* with the key on its left; InvalidOid for a function */
	Oid function;
} TableKey;

/* Returns argument 0 or 1 of a call, if an index could be made on it. */
extern TableKey table_key(const Site *site, const SpatialCall *call, int side);

/* Returns a GiST index that has the key and suits the call, or InvalidOid. */
extern Oid key_index(const TableKey *key);

/* Returns the statement that makes such an index, or NULL if no operator class fits. */
extern char *key_index_statement(const TableKey *key);

extern Oid index_method(Oid index);

/* Returns the table at a place in the range table, if it has rows of its own; else InvalidOid. */
extern Oid stored_table(const Site *site, int place);

extern double table_rows(Oid table);

/* Returns the share of a table's pages that VACUUM has yet to mark; 0 where that hardly matters. */
extern double table_unvacuumed_share(Oid table);

/* Has it no statistics, or have many of its rows changed since they were taken? */
extern bool table_needs_analysis(Oid table);

/* Returns the name for a statement: quoted, and qualified.  A partition has that of its root. */
extern char *table_sql_name(Oid table);

/* Returns the end of a sentence that tells the caller to run one, such as " as its owner". */
extern const char *table_sql_proviso(Oid table);

#endif
