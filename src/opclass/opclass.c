#include "postgres.h"

#include "access/gist.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "opclass/function.h"
#include "opclass/opclass.h"

#define OPCLASS_ADDRESS(name) &(name),
static const GgOpclass *const opclasses[] = {OPCLASSES(OPCLASS_ADDRESS)};

static const GgOpclass *
refuse(const char **why_not, const char *reason)
{
	if (why_not != NULL)
		*why_not = reason;
	return NULL;
}

static FunctionOrigin
support_origin(Oid family, Oid type, int16 number)
{
	return function_origin(get_opfamily_proc(family, type, type, number));
}

static bool
same_owner(const FunctionOrigin *a, const FunctionOrigin *b)
{
	return a->built_in == b->built_in && strcmp(NameStr(a->extension), NameStr(b->extension)) == 0;
}

const GgOpclass *
opclass_of_columns(int count, Oid family, Oid input_type, Oid key_type, const char **why_not)
{
	/* These decide what a stored key means. */
	static const int16 key_functions[] = {GIST_UNION_PROC, GIST_COMPRESS_PROC, GIST_DECOMPRESS_PROC,
										  GIST_FETCH_PROC, GIST_DISTANCE_PROC};
	FunctionOrigin consistent = support_origin(family, input_type, GIST_CONSISTENT_PROC);
	const GgOpclass *opclass = NULL;

	if (count != 1)
		return refuse(why_not, "it has more than one key column");
	for (size_t i = 0; i < lengthof(opclasses); i++)
		if (function_is(&consistent, opclasses[i]->extension, opclasses[i]->consistent_symbol))
			opclass = opclasses[i];
	if (opclass == NULL)
		return refuse(why_not, "its operator class is not supported");
	if (opclass->extension != NULL && strncmp(NameStr(consistent.version), opclass->version_prefix,
											  strlen(opclass->version_prefix)) != 0)
		return refuse(why_not, psprintf("version %s of %s is not supported",
										NameStr(consistent.version), opclass->extension));
	if (get_typlen(key_type) != opclass->key_size)
		return refuse(why_not, "its keys have an unexpected size");
	for (size_t i = 0; i < lengthof(key_functions); i++)
	{
		FunctionOrigin other = support_origin(family, input_type, key_functions[i]);

		if (OidIsValid(other.function) && !same_owner(&other, &consistent))
			return refuse(why_not, "its operator class mixes in other support functions");
	}
	return opclass;
}

const GgOpclass *
opclass_of_index(Relation index, const char **why_not)
{
	return opclass_of_columns(IndexRelationGetNumberOfKeyAttributes(index), index->rd_opfamily[0],
							  index->rd_opcintype[0],
							  TupleDescAttr(RelationGetDescr(index), 0)->atttypid, why_not);
}

static const GgOperator *
strategy_find(const GgOperator *known, int strategy)
{
	for (; known != NULL && known->strategy != 0; known++)
		if (known->strategy == strategy)
			return known;
	return NULL;
}

const GgOperator *
opclass_operator(const GgOpclass *opclass, Oid family, Oid op)
{
	return strategy_find(opclass->operators, get_op_opfamily_strategy(op, family));
}

const GgOperator *
opclass_distance(const GgOpclass *opclass, Oid family, Oid op)
{
	int strategy;
	Oid left, right;

	get_op_opfamily_properties(op, family, true, &strategy, &left, &right);
	return strategy_find(opclass->distances, strategy);
}
