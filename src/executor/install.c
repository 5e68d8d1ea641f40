#include "postgres.h"

#include "executor/demand.h"
#include "executor/nodes.h"

void
executor_install(void)
{
	specs_register();
	RegisterCustomScanMethods(&lookahead_methods);
	RegisterCustomScanMethods(&replay_methods);
	RegisterCustomScanMethods(&fused_join_methods);
	RegisterCustomScanMethods(&tree_scan_methods);
	demand_hook_install();
}
