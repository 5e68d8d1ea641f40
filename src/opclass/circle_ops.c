/* The adapter for the built-in circle_ops. */
#include "postgres.h"

#include "opclass/geometric.h"
#include "opclass/opclass.h"

static const GgOperator operators[] = {BOUNDING_BOX_OPERATORS(geometric_circle_probe), {0}};

const GgOpclass circle_ops[] = {{
									.name = "circle_ops",
									.consistent_symbol = "gist_circle_consistent",
									.key_size = sizeof(BOX),
									.decode = geometric_decode,
									.operators = operators,
									.distances = geometric_rechecked_distances,
								},
								{NULL}};
