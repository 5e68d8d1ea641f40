/* A device and a runner, with an image cache and an exchange from which to make fused joins. */
#ifndef GG_TEST_JOIN_RIG_H
#define GG_TEST_JOIN_RIG_H

#include "service/runner.h"

#define RIG_SOURCES 8192
#define RIG_TABLE_WORDS (1u << 16)
#define RIG_MARKS (1u << 20)
#define RIG_PAIRS (1u << 18)
#define RIG_PRIVATE_BYTES (2u << 20)

typedef struct JoinExchange
{
	GgJoin join;
	GgSegment segments[GG_SIDES * GG_MOST_SEGMENTS];
	NodeSource sources[RIG_SOURCES];
	uint32_t table[RIG_TABLE_WORDS];
	uint8_t marks[RIG_MARKS];
	GgJoinPair pairs[RIG_PAIRS];
	_Alignas(GG_ROW_BYTES) char images[RIG_PRIVATE_BYTES];
} JoinExchange;

/* Where an image lies, and whether it has an id. */
typedef enum ImageHome
{
	HOME_CACHE,
	HOME_EXCHANGE,
	HOME_EXCHANGE_ONCE
} ImageHome;

/* The rows of one side.  Their keys have no places yet, and an input that is not read is NULL. */
typedef struct JoinSide
{
	uint32_t count;
	uint32_t segment_rows;
	GgKeyRow *keys;
	int64_t *inputs[GG_SIDE_INPUTS];
	bool has_lines; /* each key is the box of a line, which is its rising diagonal */
} JoinSide;

typedef struct JoinRig
{
	Gpu gpu;
	Runner *runner;
	Exchange exchange;
	JoinExchange *shared; /* the same memory */
	Request request;
	char *cache;
	size_t cache_bytes, cache_used, private_used;
	uint64_t last_id;
} JoinRig;

/* Makes a runner with `capacity` bytes for images, from a cache of `cache_bytes`. */
extern JoinRig join_rig_create(Gpu gpu, uint64_t capacity, size_t cache_bytes);
extern void join_rig_free(JoinRig *rig);

/*
 * Writes a join into the exchange, with new images of both sides, and makes the rig's request one
 * for all its probes.  A mapped input's values must lie from 0 to 254, or be NULL.
 */
extern void join_rig_load(JoinRig *rig, const GgJoin *join, const JoinSide sides[GG_SIDES],
						  ImageHome home);

/* Fills the results with rubbish, and runs the rig's request.  Exits if the device fails. */
extern Reply join_rig_run(JoinRig *rig);

#endif
