#include "postgres.h"

#include "access/gist.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "fused/forms.h"
#include "fused/keys.h"
#include "fused/wide_class.h"
#include "opclass/classes.h"
#include "opclass/postgis.h"
#include "opclass/shapes.h"
#include "search/recheck.h"
#include "tree/root.h"

/*
 * A special key that passes on leaves must be reached whatever lies above it.  And without a
 * recheck, only the class's own function knows how far off a key with no extent is.
 */
static bool
specials_are_wild(const WideClass *wide)
{
	const GgOperator *op = wide->clause.op;

	return wide->clauses.order != NULL ? !op->recheck : (op->flags & GG_SPECIALS_PASS_LEAF) != 0;
}

static WideKind
key_write(const WideClass *wide, Datum value, uint32 *words)
{
	const Column *column = wide->clause.column;
	GgPart part = *column->part;
	GgShape shape;
	uint32 flags;

	if (!value_decode_as_key(column, value, &shape))
		return WIDE_WILD;
	flags = (shape.flags & GG_SHAPE_NONE)
				? shape.flags
				: family_methods[part.family]->key_write(&shape, part, words + part.row);
	if (flags & GG_SHAPE_NONE)
		return specials_are_wild(wide) ? WIDE_WILD : WIDE_EMPTY;
	if (!(flags & GG_SHAPE_SPECIAL))
		return WIDE_KEYED;
	words[0] = GG_ENTRY_SPECIAL(part.column);
	return wide->clauses.order == NULL && specials_are_wild(wide) ? WIDE_WILD : WIDE_KEYED;
}

static const void *
keys_encode(const ColumnForm *form, const ColumnValues *column, Size *bytes)
{
	const WideClass *wide = (const WideClass *) form;
	MemoryContext row_memory =
		AllocSetContextCreate(CurrentMemoryContext, "gpugist key", ALLOCSET_DEFAULT_SIZES);
	MemoryContext before;
	uint8 *kinds;
	char *image;

	*bytes = TYPEALIGN(GG_ROW_BYTES,
					   sizeof(GgKeyImage) +
						   column->count * (wide->clauses.layout->rows * sizeof(uint32) + 1));
	image = memset(batch_array(*bytes), 0, *bytes);
	kinds = (uint8 *) wide_key_kinds(wide, image, column->count);
	before = MemoryContextSwitchTo(row_memory);
	for (uint32 i = 0; i < column->count; i++)
	{
		CHECK_FOR_INTERRUPTS();
		kinds[i] = column->nulls[i] ? WIDE_NULL
									: key_write(wide, column->values[i],
												(uint32 *) wide_key_words(wide, image, i));
		MemoryContextReset(row_memory);
	}
	MemoryContextSwitchTo(before);
	return image;
}

static uint64
keys_form_id(const WideClass *wide)
{
	const Column *column = wide->clause.column;
	uint64 detail = (uint64) column->info.collation << 32 | (uint64) column->info.width << 8 |
					(uint64) column->info.hashes << 2 |
					(uint64) (wide->clauses.order != NULL) << 1 | specials_are_wild(wide);

	return form_id(FORM_WIDE_KEYS, class_form_id(column, 0), detail);
}

WideClass *
wide_class_open(const FusedSpec *spec, Layout *layout, Relation index,
				const ValueReader *srid_reader)
{
	Column *column = &layout->columns[spec->index_column];
	bool orders = spec->test == GG_TEST_NEAREST;
	WideClass *wide = palloc0(sizeof(WideClass));
	Oid key_type, operand_type;
	int strategy;

	layout_narrow(layout, column);
	if ((wide->clause.op = (orders ? column_distance : column_operator)(column, spec->operator)) ==
		NULL)
		return NULL;
	get_op_opfamily_properties(spec->operator, column->family, orders, &strategy, &key_type,
							   &operand_type);
	ScanKeyEntryInitialize(&wide->scan_key, orders ? SK_ORDER_BY : 0,
						   (AttrNumber) (spec->index_column + 1), (StrategyNumber) strategy,
						   operand_type, column->info.collation, get_opcode(spec->operator), 0);
	wide->index = index;
	wide->srid_reader = srid_reader;
	wide->operand_is_toastable = TypeIsToastable(operand_type);
	wide->distance_is_narrow = get_op_rettype(spec->operator) == FLOAT4OID;
	wide->clauses =
		(Clauses){layout, !orders, &wide->clause, &wide->scan_key, orders ? &wide->clause : NULL};
	clauses_prepare(&wide->clauses, index, false);
	wide->keys = (ColumnForm){keys_form_id(wide), keys_encode};
	return wide;
}

static NullableDatum
operator_call(WideClass *wide, Datum value, Datum operand)
{
	LOCAL_FCINFO(call, 2);
	Datum result;

	InitFunctionCallInfoData(*call, &wide->scan_key.sk_func, 2, wide->scan_key.sk_collation, NULL,
							 NULL);
	call->args[0] = (NullableDatum){value};
	call->args[1] = (NullableDatum){operand};
	result = FunctionCallInvoke(call);
	return (NullableDatum){result, call->isnull};
}

/*
 * A box that is refused for want of an extent may be empty, or not finite.  Only the first does not
 * even overlap or contain itself.
 */
static bool
matches_nothing(WideClass *wide, Datum operand, const GgShape *refused)
{
	const Column *column = wide->clause.column;

	return column->opclass->family == GG_BOXES && wide->clauses.order == NULL &&
		   wide->clause.op->relation != GG_SAME && (refused->flags & GG_SHAPE_NONE) &&
		   wide->scan_key.sk_subtype == column->info.input_type &&
		   !DatumGetBool(operator_call(wide, operand, operand).value);
}

WideProbeKind
wide_probe_make(WideClass *wide, Datum operand, GgBox *probe)
{
	const Clause *clause = &wide->clause;
	GgShape shape;

	/* The window of a distance on the sphere is right only for the Earth. */
	if (wide->srid_reader != NULL && wide->srid_reader->spheroid != NULL &&
		wide->srid_reader->srid(operand) > LAST_EPSG_SRID)
		return WIDE_PROBE_REFUSED;
	shape_clear(&shape, clause->column->opclass->family);
	if (!clause->op->probe(&clause->column->info, operand, &shape))
		return matches_nothing(wide, operand, &shape) ? WIDE_PROBE_NULL : WIDE_PROBE_REFUSED;
	probe_begin(&wide->clauses, probe);
	wide_probe_add(&wide->clauses, clause, &shape, probe);
	return WIDE_PROBE_SEARCHED;
}

/* Calls the class's consistent or distance function, on the leaf key of a value. */
static Datum
support_call(WideClass *wide, Datum value, Datum operand)
{
	const GgColumn *column = &wide->clause.column->info;
	const ScanKeyData *key = &wide->scan_key;
	GISTENTRY stored, *entry = &stored;
	bool recheck = false;

	value = value_compress(column, value);
	gistentryinit(stored, value, wide->index, any_leaf_page(), FirstOffsetNumber, false);
	if (OidIsValid(wide->clause.decompress.fn_oid))
		entry = (GISTENTRY *) DatumGetPointer(
			FunctionCall1Coll(&wide->clause.decompress, column->collation, PointerGetDatum(entry)));
	return FunctionCall5Coll(&wide->clause.support, key->sk_collation, PointerGetDatum(entry),
							 operand, UInt16GetDatum(key->sk_strategy),
							 ObjectIdGetDatum(key->sk_subtype), PointerGetDatum(&recheck));
}

bool
wide_is_consistent(WideClass *wide, Datum value, Datum operand)
{
	return DatumGetBool(support_call(wide, value, operand));
}

/*
 * PostgreSQL orders by the operator only where the class asks for a recheck.  Elsewhere it calls
 * that just for the rows that it returns, and for another it could overflow.
 */
bool
wide_distance(WideClass *wide, Datum value, Datum operand, double *distance)
{
	NullableDatum result;

	if (!wide->clause.op->recheck)
	{
		*distance = DatumGetFloat8(support_call(wide, value, operand));
		return true;
	}
	result = operator_call(wide, value, operand);
	*distance =
		wide->distance_is_narrow ? DatumGetFloat4(result.value) : DatumGetFloat8(result.value);
	return !result.isnull;
}
