/* The times by which a join node, and the plans that it competes with, are priced. */
#ifndef GG_FUSED_TIMES_H
#define GG_FUSED_TIMES_H

/* Nanoseconds, as measured on one core.  cpu_operator_cost stands for the first. */
#define NS_AN_OPERATOR 10
#define NS_TO_START 3e5
#define NS_TO_IMAGE_A_ROW 70
#define NS_TO_COPY_A_ROW 60
#define NS_TO_PACK_A_SHAPE 300
#define NS_TO_PACK_A_BYTE 5
#define NS_A_TREE_LEVEL 12   /* to place an entry, for each doubling of the tree */
#define NS_A_CACHED_ENTRY 40 /* see offer_times() */
#define NS_A_FUSED_FILTER 3
#define NS_A_FETCH 80
#define NS_A_PROBE_LEVEL 2.0 /* for each doubling of the tree */
#define NS_A_NEAREST_LEVEL 10
#define NS_A_DISTANCE_LEVEL 20 /* see distances_ns() */
#define NS_A_DISTANCE_BYTE 1.5
#define NS_A_NEAREST_SHAPE 200
#define NS_A_POINT_TEST 15
#define NS_A_SHAPE_TEST 150
#define NS_A_HOST_TEST 300
#define NS_A_FILTERED_PAIR 8
#define MOST_NS_A_KEY 1000 /* PostGIS declares costs far above its functions' times */

/* The same of the two nested loops. */
#define NS_A_STOCK_PROBE 8000
#define NS_A_STOCK_NEAREST 25000
#define NS_A_STOCK_HIT 100
#define NS_A_STOCK_TEST 2000
#define NS_A_STOCK_BYTE 8 /* of each shape that is tested at all */
#define NS_A_BTREE_PROBE 500
#define NS_A_BATCHED_PROBE 250
#define NS_A_BATCHED_NEAREST 900
#define NS_A_BATCHED_NEAREST_SHAPE 800
#define NS_A_BATCHED_HIT 400

/* And of one that tests every pair, most of which the test rejects at once. */
#define NS_A_PAIR_BY_OPERATOR 50
#define NS_A_PAIR_BY_FUNCTION 100
#define NS_A_PAIR_ON_SPHERE 1000

#endif
