#include "postgres.h"

#include "access/itup.h"
#include "common/hashfn.h"
#include "storage/bufmgr.h"
#include "storage/fd.h"
#include "storage/shmem.h"
#include "storage/spin.h"
#include "utils/rel.h"

#include "compat.h"
#include "device/registry.h"
#include "engine/cpu.h"
#include "index/cache.h"
#include "search/knowledge.h"

StaticAssertDecl(MOST_DEVICES == DEVICE_ROUTES && GG_SAME + 1 == KIND_NEAREST,
				 "routes and kinds are numbered alike");

#define INDEX_SLOTS 509

typedef struct IndexSlot
{
	Oid database, file;
	bool flawed;
	IndexModel model;
} IndexSlot;

typedef struct Knowledge
{
	slock_t lock;
	uint64 prepared; /* a bit for each route */
	Fit calibrated_cpu, calibrated_stock;
	RouteModel routes[ROUTES];
	IndexSlot indexes[INDEX_SLOTS];
} Knowledge;

static Knowledge session_knowledge;
static Knowledge *knowledge = &session_knowledge;

Size
knowledge_shmem_size(void)
{
	return sizeof(Knowledge);
}

void
knowledge_shmem_init(void)
{
	bool found;

	knowledge = ShmemInitStruct("gpugist scheduler", sizeof(Knowledge), &found);
	if (!found)
	{
		memset(knowledge, 0, sizeof(Knowledge));
		SpinLockInit(&knowledge->lock);
	}
}

RouteModel *
knowledge_lock(void)
{
	SpinLockAcquire(&knowledge->lock);
	return knowledge->routes;
}

void
knowledge_unlock(void)
{
	SpinLockRelease(&knowledge->lock);
}

/* Reckons with pages two thirds full. */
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
	return &knowledge->indexes[(murmurhash32(database) + file) % INDEX_SLOTS];
}

bool
index_is_flawed(Oid database, Oid file)
{
	const IndexSlot *slot = slot_of(database, file);
	bool flawed;

	knowledge_lock();
	flawed = slot->database == database && slot->file == file && slot->flawed;
	knowledge_unlock();
	return flawed;
}

void
index_set_flawed(const IndexKey *key, bool flawed)
{
	knowledge_lock();
	knowledge_index(key);
	slot_of(key->database, key->file)->flawed = flawed;
	knowledge_unlock();
}

IndexModel *
knowledge_index(const IndexKey *key)
{
	IndexSlot *slot = slot_of(key->database, key->file);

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

Prices
route_default_prices(int route)
{
	if (route >= DEVICE_ROUTES)
		return prices_default(route == CPU_ROUTE ? HARDWARE_CPU : HARDWARE_STOCK);
	return prices_default(device_status(route).info.is_gpu ? HARDWARE_GPU : HARDWARE_OTHER);
}

void
knowledge_adopt(int route, const Prices *prices)
{
	double capacity =
		route < DEVICE_ROUTES ? (double) device_capacity(route) : cache_size_kb * 1024.0;
	bool uses_cores = route < DEVICE_ROUTES && !device_status(route).info.is_gpu;
	RouteModel *model = &knowledge_lock()[route];

	*model = (RouteModel){.capacity = capacity, .uses_cores = uses_cores};
	for (int kind = 0; kind < KINDS; kind++)
		model->prices[kind] = *prices;
	if (route >= DEVICE_ROUTES)
		*(route == CPU_ROUTE ? &knowledge->calibrated_cpu : &knowledge->calibrated_stock) =
			prices->run;
	knowledge->prepared |= UINT64CONST(1) << route;
	knowledge_unlock();
}

void
knowledge_prepare(DeviceSet devices)
{
	uint64 wanted = devices | UINT64CONST(1) << CPU_ROUTE | UINT64CONST(1) << STOCK_ROUTE;
	Calibration stored[ROUTES];

	knowledge_lock();
	wanted &= ~knowledge->prepared;
	knowledge_unlock();
	if (wanted == 0)
		return;

	/* All at once, so that a bad file is logged once. */
	wanted |= devices_in_states(DEVICE_STARTING, DEVICE_BARRED) & ~knowledge->prepared;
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
			calibration->prices = route_default_prices(route);
		knowledge_adopt(route, &calibration->prices);
	}
}

double
calibrated_probe_share(void)
{
	static const Load probe = {{[TERM_PROBES] = 1, [TERM_PAIRS] = 4, [TERM_HITS] = 1}};
	double share;

	knowledge_prepare(0);
	knowledge_lock();
	share = fit_predict(&knowledge->calibrated_cpu, &probe) /
			fit_predict(&knowledge->calibrated_stock, &probe);
	knowledge_unlock();
	return share;
}
