/* Where PostgreSQL's versions differ. */
#ifndef GG_COMPAT_H
#define GG_COMPAT_H

#if PG_VERSION_NUM < 150000
#error "gpugist needs PostgreSQL 15 or later"
#endif

#if PG_VERSION_NUM >= 160000
#include "varatt.h"
#define RELATION_FILE(relation)                                                                    \
	(relation)->rd_locator.spcOid, (relation)->rd_locator.dbOid, (relation)->rd_locator.relNumber
#define INDEX_COUNTS(relation, what) (relation)->pgstat_info->counts.what
#define RELATION_LOCATOR(relation) ((relation)->rd_locator)
#define GUC_ALLOC(bytes) guc_malloc(LOG, bytes)
#define READ_RING_OF(kilobytes) GetAccessStrategyWithSize(BAS_BULKREAD, kilobytes)
#define FUNCTION_ACLCHECK(...) object_aclcheck(ProcedureRelationId, __VA_ARGS__)
#define GROUP_CLAUSE(root) ((root)->processed_groupClause)
#else
#define RELATION_FILE(relation)                                                                    \
	(relation)->rd_node.spcNode, (relation)->rd_node.dbNode, (relation)->rd_node.relNode
#define INDEX_COUNTS(relation, what) (relation)->pgstat_info->t_counts.t_##what
#define RELATION_LOCATOR(relation) ((relation)->rd_node)
#define GUC_ALLOC(bytes) malloc(bytes)
#define FUNCTION_ACLCHECK(...) pg_proc_aclcheck(__VA_ARGS__)
#define GROUP_CLAUSE(root) ((root)->parse->groupClause)
/* Rings have fixed sizes here.  The one for reading has 256kB, and this one 16MB. */
#define READ_RING_OF(kilobytes) GetAccessStrategy(BAS_BULKWRITE)
#endif

/* A setting's record, or NULL.  It needs utils/guc_tables.h. */
#if PG_VERSION_NUM >= 160000
#define setting_find(name) find_option(name, false, true, ERROR)
#else
#define setting_find(wanted)                                                                       \
	({                                                                                             \
		struct config_generic *found = NULL;                                                       \
		for (int i = 0; i < GetNumConfigOptions(); i++)                                            \
			found = strcmp(get_guc_variables()[i]->name, wanted) == 0 ? get_guc_variables()[i]     \
																	  : found;                     \
		found;                                                                                     \
	})
#endif

#if PG_VERSION_NUM >= 170000
#define OLD_SNAPSHOTS_EXPIRE false
#define WAIT_SET_OWNER NULL
#else
#define OLD_SNAPSHOTS_EXPIRE (old_snapshot_threshold >= 0)
#define WAIT_SET_OWNER CurrentMemoryContext
#endif

/* How aggregates pass their partial states between processes, which fused/aggregates.c follows. */
#define SERIALIZES_INTERVAL_SUMS (PG_VERSION_NUM >= 170000)
#define KNOWS_SERIALIZED_STATES (PG_VERSION_NUM < 190000)

#if PG_VERSION_NUM >= 180000
#define EXECUTOR_RUN_PARAMETERS QueryDesc *query, ScanDirection direction, uint64 count
#define EXECUTOR_RUN_ARGUMENTS query, direction, count
/* ICU's headers need not be installed, and the members that need them come last. */
#pragma push_macro("USE_ICU")
#undef USE_ICU
#include "utils/pg_locale.h"
#pragma pop_macro("USE_ICU")
#define COLLATION_IS_C(collation) (pg_newlocale_from_collation(collation)->collate_is_c)
#define INDEX_SCAN_INSTRUMENT NULL,
#define OPERATOR_ORDERINGS(operator) get_op_index_interpretation(operator)
#define PATH_IS_DISABLED(path) ((path)->disabled_nodes > 0)
#define DISABLED_NODES_COPY(to, from) ((to)->disabled_nodes = (from)->disabled_nodes)
#define PRUNING_OF(statement, append)                                                              \
	((append)->part_prune_index < 0                                                                \
		 ? NULL                                                                                    \
		 : list_nth((statement)->partPruneInfos, (append)->part_prune_index))
#define EXPLAIN_HEADER "commands/explain_format.h"
#define EXPLAIN_STATE_HEADER "commands/explain_state.h"
#else
#define EXECUTOR_RUN_PARAMETERS QueryDesc *query, ScanDirection direction, uint64 count, bool once
#define EXECUTOR_RUN_ARGUMENTS query, direction, count, once
/* Its header needs those of ICU. */
extern bool lc_collate_is_c(Oid collation);
#define COLLATION_IS_C(collation) lc_collate_is_c(collation)
#define INDEX_SCAN_INSTRUMENT
#define OPERATOR_ORDERINGS(operator) get_op_btree_interpretation(operator)
#define PATH_IS_DISABLED(path) ((path)->startup_cost >= disable_cost)
#define DISABLED_NODES_COPY(to, from) ((void) 0)
#define PRUNING_OF(statement, append) ((append)->part_prune_info)
#define EXPLAIN_HEADER "commands/explain.h"
#define EXPLAIN_STATE_HEADER "commands/explain.h"
#endif

#endif
