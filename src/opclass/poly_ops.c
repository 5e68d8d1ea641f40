/* The adapter for the built-in poly_ops. */
#include "postgres.h"

#include "opclass/geometric.h"
#include "opclass/opclass.h"

static const GgOperator operators[] = {BOUNDING_BOX_OPERATORS(geometric_polygon_probe), {0}};

const GgOpclass poly_ops[] = {{
								  .name = "poly_ops",
								  .consistent_symbol = "gist_poly_consistent",
								  .key_size = sizeof(BOX),
								  .decode = geometric_decode,
								  .operators = operators,
								  .distances = geometric_rechecked_distances,
							  },
							  {NULL}};
