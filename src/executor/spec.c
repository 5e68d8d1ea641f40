/* Copying, comparing, writing and reading the specs, each by one table of its fields. */
#include "postgres.h"

#include "lib/stringinfo.h"
#include "nodes/readfuncs.h"

#include "executor/spec.h"
#include "executor/tree_spec.h"
#include "fused/spec.h"

int batching_mode = MODE_AUTO;
bool enable_fused_join = true;
int batch_size = DEFAULT_BATCH_SIZE;

typedef enum FieldType
{
	FIELD_BOOL,
	FIELD_INT, /* any integer, enum or OID of 32 bits */
	FIELD_NODE
} FieldType;

typedef struct Field
{
	const char *name; /* NULL at the end of a table */
	size_t offset;
	FieldType type;
} Field;

/* The compiler picks each field's type, so that it cannot be wrong. */
#define FIELD_TYPE(value)                                                                          \
	_Generic((value), bool: FIELD_BOOL, int: FIELD_INT, unsigned int: FIELD_INT, List *: FIELD_NODE, \
			 Expr *: FIELD_NODE, OpExpr *: FIELD_NODE, Param *: FIELD_NODE, String *: FIELD_NODE)
#define FIELD(spec, name)                                                                          \
	{                                                                                              \
#name, offsetof(spec, name), FIELD_TYPE(((spec *) NULL)->name)                             \
	}

static const Field feed_fields[] = {
	FIELD(FeedSpec, link),   FIELD(FeedSpec, certain), FIELD(FeedSpec, of_join),
	FIELD(FeedSpec, params), FIELD(FeedSpec, columns), {0},
};

static const Field lookahead_fields[] = {
	FIELD(LookAheadSpec, demand),       FIELD(LookAheadSpec, later_demand),
	FIELD(LookAheadSpec, hash_joins),   FIELD(LookAheadSpec, generous),
	FIELD(LookAheadSpec, quiet),        FIELD(LookAheadSpec, idles),
	FIELD(LookAheadSpec, pointed),      FIELD(LookAheadSpec, columns),
	FIELD(LookAheadSpec, feeds),        FIELD(LookAheadSpec, replay_count),
	FIELD(LookAheadSpec, index_pages),  FIELD(LookAheadSpec, limit_count),
	FIELD(LookAheadSpec, limit_offset), {0},
};

static const Field join_fields[] = {
	FIELD(JoinSpec, link),
	FIELD(JoinSpec, demand),
	FIELD(JoinSpec, stays_stock),
	FIELD(JoinSpec, has_stand_in),
	FIELD(JoinSpec, tentative),
	FIELD(JoinSpec, inputs),
	FIELD(JoinSpec, index),
	FIELD(JoinSpec, conditions),
	FIELD(JoinSpec, windowed),
	FIELD(JoinSpec, not_null),
	FIELD(JoinSpec, order),
	FIELD(JoinSpec, guard),
	FIELD(JoinSpec, array.value),
	FIELD(JoinSpec, array.element),
	FIELD(JoinSpec, array.rest),
	FIELD(JoinSpec, computed.values),
	FIELD(JoinSpec, computed.params),
	FIELD(JoinSpec, computed.reads),
	FIELD(JoinSpec, computed.may_try),
	FIELD(JoinSpec, computed.is_stable),
	FIELD(JoinSpec, refine.function),
	FIELD(JoinSpec, refine.inner),
	FIELD(JoinSpec, refine.value),
	FIELD(JoinSpec, refine.key_srid),
	FIELD(JoinSpec, refine.outer),
	FIELD(JoinSpec, refine.distance),
	FIELD(JoinSpec, refine.on_spheroid),
	FIELD(JoinSpec, refine.rest),
	FIELD(JoinSpec, refine.screen),
	FIELD(JoinSpec, refine.more_functions),
	FIELD(JoinSpec, refine.more_inners),
	FIELD(JoinSpec, refine.required),
	FIELD(JoinSpec, refine.forbidden),
	FIELD(JoinSpec, index_only),
	FIELD(JoinSpec, columns),
	FIELD(JoinSpec, recheck),
	FIELD(JoinSpec, distance),
	FIELD(JoinSpec, test_column),
	FIELD(JoinSpec, counts_only),
	FIELD(JoinSpec, expected_limit),
	FIELD(JoinSpec, steady_params),
	FIELD(JoinSpec, quiet),
	FIELD(JoinSpec, certain),
	FIELD(JoinSpec, every_row),
	FIELD(JoinSpec, skips),
	FIELD(JoinSpec, own_filter),
	FIELD(JoinSpec, cached),
	FIELD(JoinSpec, loose),
	{0},
};

static const Field tree_scan_fields[] = {
	FIELD(TreeScanSpec, link),
	FIELD(TreeScanSpec, certain),
	FIELD(TreeScanSpec, opclass),
	FIELD(TreeScanSpec, operator),
	FIELD(TreeScanSpec, collation),
	FIELD(TreeScanSpec, function),
	FIELD(TreeScanSpec, key_argument),
	FIELD(TreeScanSpec, key.value),
	FIELD(TreeScanSpec, key.radius),
	FIELD(TreeScanSpec, key.params),
	FIELD(TreeScanSpec, key.may_fail),
	FIELD(TreeScanSpec, key.may_try),
	FIELD(TreeScanSpec, operand.value),
	FIELD(TreeScanSpec, operand.radius),
	FIELD(TreeScanSpec, operand.params),
	FIELD(TreeScanSpec, operand.may_fail),
	FIELD(TreeScanSpec, operand.may_try),
	FIELD(TreeScanSpec, distance),
	FIELD(TreeScanSpec, limit_count),
	FIELD(TreeScanSpec, limit_offset),
	FIELD(TreeScanSpec, columns),
	FIELD(TreeScanSpec, admission),
	FIELD(TreeScanSpec, of_join),
	FIELD(TreeScanSpec, replaces_index),
	FIELD(TreeScanSpec, reads_all),
	FIELD(TreeScanSpec, is_reached),
	FIELD(TreeScanSpec, source_may_fail),
	FIELD(TreeScanSpec, rows_expected),
	FIELD(TreeScanSpec, rows_scanned),
	FIELD(TreeScanSpec, siblings),
	{0},
};

static const Field fused_fields[] = {
	FIELD(FusedSpec, type),
	FIELD(FusedSpec, kept_side),
	FIELD(FusedSpec, sides[0].key),
	FIELD(FusedSpec, sides[0].high),
	FIELD(FusedSpec, sides[0].is_strict),
	FIELD(FusedSpec, sides[0].is_cast),
	FIELD(FusedSpec, sides[0].reads_heap),
	FIELD(FusedSpec, sides[0].has_points),
	FIELD(FusedSpec, sides[0].images_output),
	FIELD(FusedSpec, sides[0].row_bytes),
	FIELD(FusedSpec, sides[1].key),
	FIELD(FusedSpec, sides[1].high),
	FIELD(FusedSpec, sides[1].is_strict),
	FIELD(FusedSpec, sides[1].is_cast),
	FIELD(FusedSpec, sides[1].reads_heap),
	FIELD(FusedSpec, sides[1].has_points),
	FIELD(FusedSpec, sides[1].images_output),
	FIELD(FusedSpec, sides[1].row_bytes),
	FIELD(FusedSpec, column_sides),
	FIELD(FusedSpec, column_places),
	FIELD(FusedSpec, test),
	FIELD(FusedSpec, function),
	FIELD(FusedSpec, operator),
	FIELD(FusedSpec, first_side),
	FIELD(FusedSpec, required),
	FIELD(FusedSpec, forbidden),
	FIELD(FusedSpec, calls),
	FIELD(FusedSpec, call_sides),
	FIELD(FusedSpec, is_wide),
	FIELD(FusedSpec, is_lossy),
	FIELD(FusedSpec, keep),
	FIELD(FusedSpec, index),
	FIELD(FusedSpec, index_column),
	FIELD(FusedSpec, opclass),
	FIELD(FusedSpec, collation),
	FIELD(FusedSpec, searched_side),
	FIELD(FusedSpec, is_unindexed),
	FIELD(FusedSpec, paces),
	FIELD(FusedSpec, sorts_ends),
	FIELD(FusedSpec, alias),
	FIELD(FusedSpec, aggregates),
	FIELD(FusedSpec, group_columns),
	FIELD(FusedSpec, distance_columns),
	FIELD(FusedSpec, stripes),
	{0},
};

typedef struct SpecType
{
	const char *name;
	Size size;
	const Field *fields;
} SpecType;

static const SpecType feed_type = {"GpuGistFeedSpec", sizeof(FeedSpec), feed_fields};
static const SpecType lookahead_type = {"GpuGistLookAheadSpec", sizeof(LookAheadSpec),
										lookahead_fields};
static const SpecType join_type = {"GpuGistJoinSpec", sizeof(JoinSpec), join_fields};
static const SpecType fused_type = {"GpuGistFusedSpec", sizeof(FusedSpec), fused_fields};
static const SpecType tree_scan_type = {"GpuGistTreeScanSpec", sizeof(TreeScanSpec),
										tree_scan_fields};
static const SpecType *const types[] = {&tree_scan_type, &feed_type, &lookahead_type, &join_type,
										&fused_type};

#define FIELD_AT(type, node, field) (*(type *) ((char *) (node) + (field)->offset))

static const SpecType *
type_of(const ExtensibleNode *node)
{
	for (size_t i = 0; i < lengthof(types); i++)
		if (strcmp(types[i]->name, node->extnodename) == 0)
			return types[i];
	elog(ERROR, "unknown gpugist node \"%s\"", node->extnodename);
}

static int32
number_get(const ExtensibleNode *node, const Field *field)
{
	return field->type == FIELD_BOOL ? FIELD_AT(bool, node, field) : FIELD_AT(int32, node, field);
}

static void
number_set(ExtensibleNode *node, const Field *field, int32 number)
{
	if (field->type == FIELD_BOOL)
		FIELD_AT(bool, node, field) = number != 0;
	else
		FIELD_AT(int32, node, field) = number;
}

static void
spec_copy(ExtensibleNode *to, const ExtensibleNode *from)
{
	for (const Field *field = type_of(from)->fields; field->name != NULL; field++)
		if (field->type == FIELD_NODE)
			FIELD_AT(void *, to, field) = copyObjectImpl(FIELD_AT(void *, from, field));
		else
			number_set(to, field, number_get(from, field));
}

static bool
spec_equal(const ExtensibleNode *a, const ExtensibleNode *b)
{
	for (const Field *field = type_of(a)->fields; field->name != NULL; field++)
		if (field->type == FIELD_NODE
				? !equal(FIELD_AT(void *, a, field), FIELD_AT(void *, b, field))
				: number_get(a, field) != number_get(b, field))
			return false;
	return true;
}

static void
spec_write(StringInfo text, const ExtensibleNode *node)
{
	for (const Field *field = type_of(node)->fields; field->name != NULL; field++)
	{
		appendStringInfo(text, " :%s ", field->name);
		if (field->type == FIELD_NODE)
			outNode(text, FIELD_AT(void *, node, field));
		else
			appendStringInfo(text, "%d", number_get(node, field));
	}
}

static void
spec_read(ExtensibleNode *node)
{
	for (const Field *field = type_of(node)->fields; field->name != NULL; field++)
	{
		int length;

		pg_strtok(&length); /* the field's name */
		if (field->type == FIELD_NODE)
			FIELD_AT(void *, node, field) = nodeRead(NULL, 0);
		else
			number_set(node, field, (int32) strtol(pg_strtok(&length), NULL, 10));
	}
}

void
specs_register(void)
{
	static ExtensibleNodeMethods methods[lengthof(types)];

	for (size_t i = 0; i < lengthof(types); i++)
	{
		methods[i] = (ExtensibleNodeMethods){types[i]->name, types[i]->size, spec_copy,
											 spec_equal,     spec_write,     spec_read};
		RegisterExtensibleNodeMethods(&methods[i]);
	}
}

static void *
spec_make(const SpecType *type)
{
	ExtensibleNode *node = palloc0(type->size);

	*node = (ExtensibleNode){T_ExtensibleNode, type->name};
	return node;
}

FeedSpec *
feed_spec_make(void)
{
	return spec_make(&feed_type);
}

LookAheadSpec *
lookahead_spec_make(void)
{
	return spec_make(&lookahead_type);
}

JoinSpec *
join_spec_make(void)
{
	return spec_make(&join_type);
}

TreeScanSpec *
tree_scan_spec_make(void)
{
	return spec_make(&tree_scan_type);
}

FusedSpec *
fused_spec_make(void)
{
	return spec_make(&fused_type);
}
