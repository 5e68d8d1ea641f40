/*
 * The reasons why a GiST scan is not batched, each with the text and advice that gpugist.why()
 * shows.
 */
#ifndef GG_OBSTACLE_H
#define GG_OBSTACLE_H

#define OBSTACLES(X)                                                                               \
	X(OBSTACLE_NONE, "", "")                                                                       \
	X(OBSTACLE_MODE, "gpugist.mode is off", "Set gpugist.mode to auto.")                           \
	X(OBSTACLE_OLD_SNAPSHOTS, "old_snapshot_threshold is set",                                     \
	  "Set old_snapshot_threshold to -1.")                                                         \
	X(OBSTACLE_INDEX, "the index is not supported", "See the view gpugist.indexes.")               \
	X(OBSTACLE_OPERATOR, "none of its conditions on the probe has a supported operator",           \
	  "Add a condition such as && that the matches also meet.")                                    \
	X(OBSTACLE_DISTANCE, "it is not ordered by one supported distance",                            \
	  "Order by one distance, and sort the result further in an outer query.")                     \
	X(OBSTACLE_UNLIMITED, "it is ordered by distance, and more than 1023 rows may be wanted",      \
	  "Add a lower LIMIT, or a condition on the distance such as ST_DWithin.")                     \
	X(OBSTACLE_COMBINED, "its bitmap is combined with another",                                    \
	  "Write OR as UNION, or turn enable_bitmapscan off.")                                         \
	X(OBSTACLE_SHARED, "parallel workers share this one scan",                                     \
	  "Set max_parallel_workers_per_gather to 0.")                                                 \
	X(OBSTACLE_SUBPLAN, "it evaluates a sub-select for each row",                                  \
	  "Move the sub-select to an outer query, above OFFSET 0.")                                    \
	X(OBSTACLE_VOLATILE_FILTER, "its filter calls a volatile function",                            \
	  "Mark the function as STABLE if it is, or move it to an outer query, above OFFSET 0.")       \
	X(OBSTACLE_ROW_HEADER, "it reads a system column other than ctid and tableoid",                \
	  "Leave that column out.")                                                                    \
	X(OBSTACLE_INDEX_EXPRESSION,                                                                   \
	  "it is an index-only scan of an expression that not everyone may evaluate",                  \
	  "Grant EXECUTE on its functions to PUBLIC.")                                                 \
	X(OBSTACLE_FEW_PROBES, "too few probes are expected to repay a batch",                         \
	  "Run ANALYZE if there are more, or set gpugist.mode to force.")                              \
	X(OBSTACLE_FEW_ROWS, "it is a lone scan, and too few of its rows are expected or wanted",      \
	  "Send many lookups at once, as a join with unnest() or with ANY.")                           \
	X(OBSTACLE_SIDE_EFFECTS, "reading ahead would call a volatile function or lock rows early",    \
	  "Put the outer rows in a table or an array first.")                                          \
	X(OBSTACLE_OUTER_ERRORS,                                                                       \
	  "not all outer rows may be wanted, and reading ahead could raise an error",                  \
	  "Put the LIMIT on the outer rows, or store what is computed from them in a column.")         \
	X(OBSTACLE_PROBE_ERRORS,                                                                       \
	  "it may not run for every outer row, and making its probe could raise an error",             \
	  "Store the probe in a column, or mark its function as IMMUTABLE if it is.")                  \
	X(OBSTACLE_SERIALIZABLE,                                                                       \
	  "the transaction is serializable, and reading ahead could take more predicate locks",        \
	  "Use REPEATABLE READ, or a join that returns every match.")                                  \
	X(OBSTACLE_CURSOR, "a cursor or a merge join may go back to, or point at, its rows",           \
	  "Add ORDER BY, or join instead of using a sub-select.")                                      \
	X(OBSTACLE_NO_FEED, "the rows that give its probes cannot be read ahead",                      \
	  "Write it as a join, or as a sub-select in the select list or in WHERE.")

#define OBSTACLE_NAME(name, reason, advice) name,
typedef enum Obstacle
{
	OBSTACLES(OBSTACLE_NAME)
} Obstacle;

#endif
