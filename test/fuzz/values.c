/*
 * For the same module as decoders.c.  It spoils a PostGIS value, and reads, prepares and tests it
 * with poisoned memory after the value and after its prepared form.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "refine/pair_job.h"
#include "refine/record.h"
#include "spoiling.h"

PG_FUNCTION_INFO_V1(gpugist_fuzz_value);

/* Coordinates lie at multiples of eight bytes. */
static void
number_spoil(pg_prng_state *random, char *bytes, Size size)
{
	static const double edges[] = {NAN, INFINITY, -1e300, 0x1p40, 1e-300, -0.0, 90, 180};
	Size count = size / sizeof(double);

	if (count > 0)
		memmove(bytes + below(random, count) * sizeof(double),
				below(random, 2) ? (const char *) &edges[below(random, lengthof(edges))]
								 : bytes + below(random, count) * sizeof(double),
				sizeof(double));
}

static void
packed_test(const GgGeometry *packed, double x, double y)
{
	Cases meet = {cases_with(GG_MEET), ~cases_with(GG_MEET)};
	GgRelateProbe probe = relate_probe(packed, packed, (Cases){0}, (GgBracket){-1, -1});
	Edge edges[MOST_NEAR_EDGES];
	PackedPoint point;

	geometries_relate(&probe);
	geometry_pack_point(&point, x, y);
	probe = relate_probe(&point.geometry, packed, meet, (GgBracket){0.1f, 0.1f});
	geometries_relate(&probe);
	geometries_measure(&probe);
	if (packed->dimension != GG_POINTS)
		geometry_near_edges(packed, x, y, 0.1f, edges);
}

/* Returns whether the kernels take the value in that form. */
static bool
form_test(const ValueReader *reader, Datum value, PreparedForm form, double x, double y)
{
	Draft draft = draft_read(reader, value, form);
	Record *record = (Record *) guarded_allocate(record_bytes(&draft.head));
	const void *data;

	record_build(record, &draft);
	data = record_geometry(record).data;
	if (data != NULL && form == FORM_PACKED)
		packed_test(data, x, y);
	else if (data != NULL)
		edge_index_judge_float64(data, x, y, 0.1);
	free(record);
	return data != NULL;
}

static bool
value_fuzz(pg_prng_state *random, const ValueReader *reader, const struct varlena *sound)
{
	Size size = VARHDRSZ + size_spoil(random, VARSIZE(sound) - VARHDRSZ);
	char *bytes = guarded_allocate(size);
	double x = pg_prng_double(random), y = pg_prng_double(random);
	ValueSummary summary;
	bool taken = false;

	memcpy(bytes, sound, Min(size, VARSIZE(sound)));
	for (Size changes = below(random, 3); changes > 0; changes--)
		number_spoil(random, bytes, size);
	SET_VARSIZE(bytes, size);
	if (below(random, 2))
		bytes_spoil(random, VARDATA(bytes), size - VARHDRSZ);
	reader->summarize(PointerGetDatum(bytes), &summary);
	if (summary.kind != VALUE_OTHER)
		taken = form_test(reader, PointerGetDatum(bytes), FORM_PACKED, x, y);
	if (summary.kind == VALUE_POLYGON && reader->polygon != NULL)
		form_test(reader, PointerGetDatum(bytes), FORM_EDGE_INDEX, x, y);
	free(bytes);
	return taken;
}

/* gpugist_fuzz_value(exact test, value, copies, seed) returns how many of the copies were taken. */
Datum
gpugist_fuzz_value(PG_FUNCTION_ARGS)
{
	const ExactFunction *known = exact_function(PG_GETARG_OID(0));
	const struct varlena *sound = PG_DETOAST_DATUM(PG_GETARG_DATUM(1));
	MemoryContext scrap =
		AllocSetContextCreate(CurrentMemoryContext, "fuzz", ALLOCSET_DEFAULT_SIZES);
	MemoryContext before = MemoryContextSwitchTo(scrap);
	pg_prng_state random;
	int64 taken = 0;

	if (known == NULL)
		elog(ERROR, "the function has no reader");
	pg_prng_seed(&random, PG_GETARG_INT32(3));
	for (int copy = 0; copy < PG_GETARG_INT32(2); copy++)
	{
		CHECK_FOR_INTERRUPTS();
		taken += value_fuzz(&random, known->readers[0], sound);
		MemoryContextReset(scrap);
	}
	MemoryContextSwitchTo(before);
	MemoryContextDelete(scrap);
	PG_RETURN_INT64(taken);
}
