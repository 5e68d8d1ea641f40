/* The scheduler's models: the cluster's when the library is preloaded, else this session's. */
#ifndef GG_KNOWLEDGE_H
#define GG_KNOWLEDGE_H

#include "utils/relcache.h"

#include "device/names.h"
#include "opclass/opclass.h"
#include "dispatch/calibration.h"

/* Names an index's model, and starts it afresh if another index has taken its place. */
typedef struct IndexKey
{
	Oid tablespace, database, file;
	double pages, page_bytes;
} IndexKey;

extern Size cost_model_shmem_size(void);
extern void cost_model_shmem_init(void);

extern IndexKey index_key(Relation index, const Layout *layout);

/* Has a scan met a page of it that could not be imaged?  That is only remembered for people to see.
 */
extern bool index_is_flawed(Oid database, Oid file);
extern void index_set_flawed(const IndexKey *key, bool flawed);

/* Gives the stock scan, the CPU and these devices their first prices, unless they have them. */
extern void cost_model_prepare(DeviceSet devices);

/* A spinlock: only reckon in between.  Returns the routes' models. */
extern RouteModel *cost_model_lock(void);
extern IndexModel *cost_model_index(const IndexKey *key);
extern void cost_model_unlock(void);

/* Takes calibrated prices for every kind of search. */
extern void cost_model_adopt(int route, const Prices *prices);

/* For the planner, which needs steady figures: a batched probe's time over a stock one's. */
extern double calibrated_probe_share(void);

extern const char *route_name(int route);
extern const char *route_hardware(int route);
extern Prices route_default_prices(int route);

#endif
