#include "postgres.h"

#include "access/detoast.h"

#include "compat.h"
#include "refine/primer.h"
#include "refine/shared.h"
#include "refine/stand_in.h"

/* The call's `context` points to this, so it starts as a node does. */
typedef struct StandIn
{
	NodeTag type;
	PGFunction function;
	Predicate predicate; /* as seen from the point */
	int inner;
	bool waits;
	Spheroids spheroids; /* which has the ValueReader, also in the plane */
	ScanCounters *counts;

	/* A name is dear to find, and one value may come many times in a row. */
	char last_pointer[TOAST_POINTER_SIZE];
	RecordName name;
	bool is_named;
} StandIn;

static bool
name_find(StandIn *stand_in, Datum shape, PreparedForm form)
{
	const char *bytes = DatumGetPointer(shape);
	bool is_pointer = VARATT_IS_EXTERNAL_ONDISK(bytes);

	if (is_pointer && memcmp(bytes, stand_in->last_pointer, TOAST_POINTER_SIZE) == 0)
		return stand_in->is_named;
	stand_in->last_pointer[0] = 0;
	stand_in->is_named = record_name(stand_in->spheroids.reader, shape, form, &stand_in->name);
	if (is_pointer)
		memcpy(stand_in->last_pointer, bytes, TOAST_POINTER_SIZE);
	return stand_in->is_named;
}

/* Returns the shape's shared record, pinned as *image; or NULL. */
static const Record *
record_get(StandIn *stand_in, Datum shape, PreparedForm form, Image *image)
{
	const Record *record;
	Draft draft;

	if (!name_find(stand_in, shape, form))
		return NULL;
	record = shared_find(&stand_in->name, shape, image);
	if (record != NULL || (stand_in->waits && !shared_is_missed(&stand_in->name)) ||
		value_packed_bytes(shape) > cache_largest_image())
		return record;
	draft = draft_read(stand_in->spheroids.reader, shape, form);
	record = shared_build(&stand_in->name, shape, &draft, image);
	stand_in->counts->polygons_indexed += record != NULL && record->data_bytes > 0;
	return record;
}

/* Raises no error, as the record is pinned. */
static GgVerdict
record_judge(const StandIn *stand_in, const Record *record, const Operand *point,
			 const Spheroid *spheroid)
{
	PreparedGeometry shape = record_geometry(record);
	GgRelateProbe probe;
	PackedPoint room;

	if (shape.data == NULL || shape.srid != point->srid)
		return GG_DOUBTFUL;
	if (spheroid == NULL)
		return edge_index_judge_float64(shape.data, point->x, point->y, point->distance);
	return geodetic_probe_make(&probe, stand_in->predicate, point->normal, shape.data, spheroid,
							   point->distance, &room)
			   ? geometries_relate(&probe)
			   : GG_DOUBTFUL;
}

static GgVerdict
call_judge(StandIn *stand_in, const NullableDatum *arguments, int count)
{
	const ValueReader *reader = stand_in->spheroids.reader;
	Datum shape = arguments[stand_in->inner].value;
	double distance = count > 2 ? DatumGetFloat8(arguments[2].value) : NO_DISTANCE;
	const Spheroid *spheroid = NULL;
	const Record *record;
	GgVerdict verdict;
	Operand point;
	Image image;

	if (value_is_small(shape) || (count > 2 && !distance_is_taken(distance)))
		return GG_DOUBTFUL;
	operand_set(&point, reader, arguments[1 - stand_in->inner].value, distance);
	point.is_round = count > 3 && !DatumGetBool(arguments[3].value);
	if (point.kind != VALUE_POINT)
		return GG_DOUBTFUL;
	if (reader->spheroid != NULL && !spheroids_find(&stand_in->spheroids, &point, &spheroid))
	{
		spheroids_learn(&stand_in->spheroids, point.srid);
		spheroids_find(&stand_in->spheroids, &point, &spheroid);
	}
	if ((reader->spheroid != NULL && spheroid == NULL) ||
		(record = record_get(stand_in, shape, spheroid != NULL ? FORM_PACKED : FORM_EDGE_INDEX,
							 &image)) == NULL)
		return GG_DOUBTFUL;
	verdict = record_judge(stand_in, record, &point, spheroid);
	cache_unpin(&image);
	return verdict;
}

static Datum
stand_in_call(FunctionCallInfo call)
{
	StandIn *stand_in = (StandIn *) call->context;
	GgVerdict verdict = call_judge(stand_in, call->args, call->nargs);

	stand_in->counts->of[verdict == GG_DOUBTFUL ? COUNT_EXACT_PAIRS : COUNT_KERNEL_PAIRS]++;
	return verdict == GG_DOUBTFUL ? stand_in->function(call) : BoolGetDatum(verdict == GG_CERTAIN);
}

/* Compiled expressions call the function by its name, and so go without. */
void
stand_in_install(ExprState *filter, Oid function, int inner, bool waits, ScanCounters *counts)
{
	const ExactFunction *known = exact_function(function);
	ExprEvalStep *step = filter_find_call(filter, function);
	StandIn *stand_in;

	if (known == NULL || step == NULL || !step->d.func.finfo->fn_strict ||
		!function_takes_stand_in(known, inner))
		return;
	stand_in = palloc(sizeof(StandIn));
	*stand_in = (StandIn){
		T_Invalid,
		step->d.func.fn_addr,
		inner == 0 ? predicate_converse(known->predicate) : known->predicate,
		inner,
		waits,
		{function, known->readers[inner], CurrentMemoryContext},
		counts,
	};
	step->d.func.fcinfo_data->context = (Node *) stand_in;
	step->d.func.fn_addr = stand_in_call;
}
