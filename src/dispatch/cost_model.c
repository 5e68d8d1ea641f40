#include "postgres.h"

#include "access/itup.h"
#include "common/hashfn.h"
#include "storage/bufmgr.h"
#include "storage/fd.h"
#include "storage/lwlock.h"
#include "storage/shmem.h"
#include "utils/rel.h"

#include "compat.h"
#include "device/registry.h"
#include "dispatch/cost_model.h"
#include "engine/cpu.h"
#include "tree/cache.h"

StaticAssertDecl(MOST_DEVICES == DEVICE_ROUTES, "a device and its route have one number");

#define INDEX_SLOTS 509

typedef struct IndexSlot
{
	Oid database, file;
	bool flawed;
	IndexModel model;
} IndexSlot;

typedef struct CostModel
{
	LWLock *lock;    /* NULL in a session's own model */
	uint64 prepared; /* a bit for each route */
	Fit calibrated_cpu, calibrated_stock;
	RouteModel routes[ROUTES];
	IndexSlot indexes[INDEX_SLOTS];
} CostModel;

static CostModel session_model;
static CostModel *cost_model = &session_model;

Size
cost_model_shmem_size(void)
{
	return sizeof(CostModel);
}

void
cost_model_shmem_init(void)
{
	bool found;

	cost_model = ShmemInitStruct("gpugist scheduler", sizeof(CostModel), &found);
	if (!found)
	{
		memset(cost_model, 0, sizeof(CostModel));
		cost_model->lock = &GetNamedLWLockTranche(COST_MODEL_LOCK_NAME)->lock;
	}
}

RouteModel *
cost_model_lock(void)
{
	if (cost_model->lock != NULL)
		LWLockAcquire(cost_model->lock, LW_EXCLUSIVE);
	return cost_model->routes;
}

void
cost_model_unlock(void)
{
	if (cost_model->lock != NULL)
		LWLockRelease(cost_model->lock);
}

/* An image's size is estimated for a page that is two thirds full. */
IndexKey
index_key(Relation index, const Layout *layout)
{
	IndexKey key = {RELATION_FILE(index), Max(RelationGetNumberOfBlocks(index), 1)};
	Size entry_bytes =
		sizeof(IndexTupleData) + sizeof(ItemIdData) +
		(layout->plane != NULL ? layout->plane->key_size : layout->rows * sizeof(uint32));

	key.page_bytes = image_device_bytes(BLCKSZ * 2 / 3 / entry_bytes,
										layout->plane != NULL ? GG_PLANE_ROWS : layout->rows);
	return key;
}

static IndexSlot *
slot_of(Oid database, Oid file)
{
	return &cost_model->indexes[(murmurhash32(database) + file) % INDEX_SLOTS];
}

bool
index_is_flawed(Oid database, Oid file)
{
	const IndexSlot *slot = slot_of(database, file);
	bool flawed;

	cost_model_lock();
	flawed = slot->database == database && slot->file == file && slot->flawed;
	cost_model_unlock();
	return flawed;
}

void
index_set_flawed(const IndexKey *key, bool flawed)
{
	cost_model_lock();
	cost_model_index(key);
	slot_of(key->database, key->file)->flawed = flawed;
	cost_model_unlock();
}

IndexModel *
cost_model_index(const IndexKey *key)
{
	IndexSlot *slot = slot_of(key->database, key->file);

	Assert(cost_model->lock == NULL || LWLockHeldByMe(cost_model->lock));
	if (slot->database != key->database || slot->file != key->file)
		*slot = (IndexSlot){key->database, key->file};
	slot->model.pages = key->pages;
	slot->model.page_bytes = key->page_bytes;
	return &slot->model;
}

const char *
route_name(int route)
{
	return route == STOCK_ROUTE ? "stock" : route == CPU_ROUTE ? "cpu" : device_name(route);
}

static const char *
processor_model(void)
{
	FILE *file = AllocateFile("/proc/cpuinfo", "r");
	char line[256];
	char *model = palloc0(sizeof(line));

	while (file != NULL && fgets(line, sizeof(line), file) != NULL &&
		   sscanf(line, "model name : %200[^\n]", model) != 1)
		continue;
	if (file != NULL)
		FreeFile(file);
	return model;
}

const char *
route_hardware(int route)
{
	DeviceInfo info;

	if (route >= DEVICE_ROUTES)
		return psprintf("%s, %s", processor_model(), cpu_variants()->name);
	info = device_status(route).info;
	return psprintf("%s, %s", info.model, info.driver);
}

Calibration
route_defaults(int route)
{
	Hardware hardware = route == STOCK_ROUTE               ? HARDWARE_STOCK
						: route == CPU_ROUTE               ? HARDWARE_CPU
						: device_status(route).info.is_gpu ? HARDWARE_GPU
														   : HARDWARE_OTHER;

	return (Calibration){.prices = prices_default(hardware),
						 .join_prices = join_prices_default(hardware)};
}

void
cost_model_adopt(int route, const Calibration *calibration)
{
	double capacity =
		route < DEVICE_ROUTES ? (double) device_capacity(route) : cache_size_kb * 1024.0;
	bool uses_cores = route < DEVICE_ROUTES && !device_status(route).info.is_gpu;
	Prices join_prices =
		calibration->knows_joins ? calibration->join_prices : route_defaults(route).join_prices;
	RouteModel *model = &cost_model_lock()[route];

	*model = (RouteModel){.capacity = capacity, .uses_cores = uses_cores};
	for (int kind = 0; kind < JOB_KINDS; kind++)
		model->prices[kind] = job_kinds[kind].is_fused_join ? join_prices : calibration->prices;
	if (route >= DEVICE_ROUTES)
		*(route == CPU_ROUTE ? &cost_model->calibrated_cpu : &cost_model->calibrated_stock) =
			calibration->prices.search;
	cost_model->prepared |= UINT64CONST(1) << route;
	cost_model_unlock();
}

void
cost_model_prepare(DeviceSet devices)
{
	uint64 wanted = devices | UINT64CONST(1) << CPU_ROUTE | UINT64CONST(1) << STOCK_ROUTE;
	Calibration stored[ROUTES];

	cost_model_lock();
	wanted &= ~cost_model->prepared;
	cost_model_unlock();
	if (wanted == 0)
		return;

	/* All at once, so that a bad file is logged once. */
	wanted |= devices_in_states(DEVICE_STARTING, DEVICE_BARRED) & ~cost_model->prepared;
	calibration_read(stored);
	for (int route = 0; route < ROUTES; route++)
	{
		Calibration *calibration = &stored[route];

		if (!(wanted >> route & 1))
			continue;
		if (calibration->known && strcmp(calibration->hardware, route_hardware(route)) != 0)
		{
			ereport(LOG,
					errmsg("gpugist ignores the calibration of route %s: it was made on \"%s\"",
						   route_name(route), calibration->hardware),
					errhint("Run gpugist.calibrate()."));
			calibration->known = false;
		}
		if (!calibration->known)
			*calibration = route_defaults(route);
		cost_model_adopt(route, calibration);
	}
}

double
calibrated_probe_share(void)
{
	static const Load probe = {{[TERM_PROBES] = 1, [TERM_PAIRS] = 4, [TERM_HITS] = 1}};
	double share;

	cost_model_prepare(0);
	cost_model_lock();
	share = fit_predict(&cost_model->calibrated_cpu, &probe) /
			fit_predict(&cost_model->calibrated_stock, &probe);
	cost_model_unlock();
	return share;
}
