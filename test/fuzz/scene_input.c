/*
 * A module with gpugist_scene in it, built with sanitizers.  It spoils the text or the binary form
 * of a value.  What is still accepted must come back the same through both, and be fit to search
 * by.
 */
#include "postgres.h"

#include <math.h>

#include "common/pg_prng.h"
#include "lib/stringinfo.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#include "compat.h"
#include "operators.h"

#define MOST_BYTES 1024

typedef struct Target
{
	const ValueType *type;
	StrategyNumber strategy; /* that takes it, or 0 */
	PGFunction in, out, recv, send;
} Target;

#define TYPES(X)                                                                                   \
	X(triangle, STRATEGY_TRIANGLE)                                                                 \
	X(ray, STRATEGY_RAY) X(box3, STRATEGY_BOX) X(frustum, STRATEGY_FRUSTUM) X(camera, 0)
#define DECLARE(type, strategy)                                                                    \
	extern Datum scene_##type##_in(PG_FUNCTION_ARGS), scene_##type##_out(PG_FUNCTION_ARGS),        \
		scene_##type##_recv(PG_FUNCTION_ARGS), scene_##type##_send(PG_FUNCTION_ARGS);
#define DESCRIBE(type, strategy)                                                                   \
	{&type##_type,        strategy,           scene_##type##_in, scene_##type##_out,               \
	 scene_##type##_recv, scene_##type##_send},

TYPES(DECLARE)
static const Target targets[] = {TYPES(DESCRIBE)};
static pg_prng_state random_state;

static Size
below(Size limit)
{
	return pg_prng_uint64_range(&random_state, 0, limit - 1);
}

/* Returns the new size. */
static Size
bytes_spoil(char *bytes, Size size, bool text)
{
	static const char *const words[] = {
		"",  "",  "",  "(",   ")",   ",",    " ",   "-",   ".",     "0",       "1",       "7",
		"9", "e", "#", "e38", "e-9", "e-44", "nan", "inf", "1e999", "0x1p-41", "nan(123)"};

	for (Size changes = 1 + below(2); changes > 0 && size > 0; changes--)
	{
		Size at = below(size), gone = below(3);
		const char *word = words[below(lengthof(words))];

		gone = Min(gone, size - at);
		if (below(40) == 0)
			size = at;
		else if (!text || below(10) == 0)
			bytes[at] = (char) below(256);
		else
		{
			memmove(bytes + at + strlen(word), bytes + at + gone, size - at - gone);
			size += strlen(word) - gone;
			while (*word != '\0')
				bytes[at++] = *word++;
		}
	}
	return size;
}

static Datum
bytes_receive(const Target *target, char *bytes, Size size)
{
	StringInfoData message = {bytes, (int) size, (int) size};

	return DirectFunctionCall1(target->recv, PointerGetDatum(&message));
}

/* Zero if it is refused.  The copy is from malloc(), so that reading past it shows. */
static Datum
bytes_offer(const Target *target, const char *bytes, Size size, bool text)
{
	MemoryContext before = CurrentMemoryContext;
	char *copy = calloc(Max(size + text, 1), 1);
	volatile Datum value = 0;

	if (copy == NULL)
		elog(ERROR, "out of memory");
	memcpy(copy, bytes, size);
	PG_TRY();
	value = text ? DirectFunctionCall1(target->in, CStringGetDatum(copy))
				 : bytes_receive(target, copy, size);
	PG_CATCH();
	if (geterrcode() == ERRCODE_INTERNAL_ERROR)
		PG_RE_THROW();
	MemoryContextSwitchTo(before);
	FlushErrorState();
	PG_END_TRY();
	free(copy);
	return value;
}

static void
value_check(const Target *target, Datum value)
{
	static const Triangle wall = {STORED_VERSION, {-9, -9, 4, 9, -9, 5, 0, 1e10f, 6}};
	const char *text = DatumGetCString(DirectFunctionCall1(target->out, value));
	bytea *sent = DatumGetByteaP(DirectFunctionCall1(target->send, value));
	Datum copies[] = {DirectFunctionCall1(target->in, CStringGetDatum(text)),
					  bytes_receive(target, VARDATA(sent), VARSIZE(sent) - VARHDRSZ)};

	for (Size i = 0; i < lengthof(copies); i++)
		if (memcmp(value_of(value), value_of(copies[i]), VARSIZE(sent) - VARHDRSZ) != 0)
			elog(ERROR, "%s does not come back the same", text);
	if (target->strategy != 0 && triangle_passes(&wall, target->strategy, value_of(value)) &&
		!box_passes(triangle_box(&wall).numbers, target->strategy, value_of(value)))
		elog(ERROR, "an index would lose a match of %s", text);
	if (target->strategy == STRATEGY_RAY &&
		!(triangle_rank(&wall, ray_prepared(value_of(value))) >= 0))
		elog(ERROR, "%s gives no distance", text);
}

/* scene_fuzz(type, a value's text, tries, seed) returns how many tries were refused. */
SQL_FUNCTION(scene_fuzz)
{
	MemoryContext scrap =
		AllocSetContextCreate(CurrentMemoryContext, "fuzz", ALLOCSET_DEFAULT_SIZES);
	const Target *target = targets;
	const bytea *sent;
	int refused = 0;

	while (strcmp(target->type->name, PG_GETARG_CSTRING(0)) != 0)
		target++;
	sent = DatumGetByteaP(
		DirectFunctionCall1(target->send, DirectFunctionCall1(target->in, PG_GETARG_DATUM(1))));
	pg_prng_seed(&random_state, PG_GETARG_INT32(3));
	for (int i = 0; i < PG_GETARG_INT32(2); i++)
	{
		MemoryContext before = MemoryContextSwitchTo(scrap);
		bool text = i % 2;
		Size size = text ? strlen(PG_GETARG_CSTRING(1)) : VARSIZE(sent) - VARHDRSZ;
		char bytes[MOST_BYTES];
		Datum value;

		CHECK_FOR_INTERRUPTS();
		memcpy(bytes, text ? PG_GETARG_CSTRING(1) : VARDATA(sent), size);
		value = bytes_offer(target, bytes, bytes_spoil(bytes, size, text), text);
		if (value != 0)
			value_check(target, value);
		refused += value == 0;
		MemoryContextSwitchTo(before);
		MemoryContextReset(scrap);
	}
	PG_RETURN_INT32(refused);
}
