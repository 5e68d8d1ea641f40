/* Planning a query for gpugist.why(). */
#ifndef GG_REFUSALS_H
#define GG_REFUSALS_H

#include "nodes/plannodes.h"

/* Plans a query as usual, and lists a Refusal for each time that a scan was left as it is. */
extern PlannedStmt *plan_listing_refusals(Query *query, const char *text, int cursor_options,
										  List **refusals);

#endif
