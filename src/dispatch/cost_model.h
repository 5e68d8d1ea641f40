/*
 * The cost model: the scheduler's prices of each route, and what it has learned of each index.  It
 * is the cluster's when the library is preloaded, and else this session's.
 */
#ifndef GG_COST_MODEL_H
#define GG_COST_MODEL_H

#include "utils/relcache.h"

#include "device/names.h"
#include "dispatch/calibration.h"
#include "opclass/opclass.h"

#define COST_MODEL_LOCK_NAME "gpugist cost model"

/* Identifies an index, and gives its present size. */
typedef struct IndexKey
{
	Oid tablespace, database, file;
	double pages, page_bytes; /* the latter of one page's image */
} IndexKey;

extern Size cost_model_shmem_size(void);
extern void cost_model_shmem_init(void);

/* The layout must be open. */
extern IndexKey index_key(Relation index, const Layout *layout);

/* Has a scan met a page that could not be imaged?  Only the view gpugist.indexes asks. */
extern bool index_is_flawed(Oid database, Oid file);
extern void index_set_flawed(const IndexKey *key, bool flawed);

/* Gives the stock scan, the CPU and these devices their first prices, unless they have them. */
extern void cost_model_prepare(DeviceSet devices);

/* Takes the model's lightweight lock, and returns the routes' models.  Hold it only to compute. */
extern RouteModel *cost_model_lock(void);
extern void cost_model_unlock(void);

/* Returns an index's model, which starts afresh if another had its slot.  Needs the lock. */
extern IndexModel *cost_model_index(const IndexKey *key);

/* Takes a calibration's prices: one set for each kind of fused join, and one for the other jobs. */
extern void cost_model_adopt(int route, const Calibration *calibration);

/* Returns a batched probe's time over a stock one's, as calibrated: plans need steady figures. */
extern double calibrated_probe_share(void);

/*
 * A route's name as users see it, the hardware that its calibration is for, and its first prices.
 */
extern const char *route_name(int route);
extern const char *route_hardware(int route);
extern Calibration route_defaults(int route);

#endif
