#include "postgres.h"

#include "miscadmin.h"

#include "device/link.h"
#include "dispatch/join_request.h"
#include "dispatch/request.h"
#include "engine/clock.h"

/* A request ends with the probe segment that takes its images of those beyond this. */
#define MOST_PROBE_BYTES ((Size) 256 << 20)

/* A join that folds, or only marks, lists only its open pairs. */
#define FEWEST_PAIRS_LISTED (1u << 16)
#define MOST_PAIRS_LISTED (1u << 21)

/* A pass over a request's images, which counts them, or with an exchange writes them. */
typedef struct Lister
{
	char *exchange;
	NodeSource *sources;
	uint32 count;
	Size private_at;
} Lister;

static uint64
image_list(Lister *lister, const HeldImage *image)
{
	NodeSource source = {.bytes = (uint32) image->bytes, .flags = GG_NODE_READY | GG_NODE_LEAF};

	if (image->data == NULL)
		return 0;
	if (image->is_shared)
	{
		source.id = image->id;
		source.offset = cache_offset_of(image->data);
	}
	else
	{
		source.flags |= SOURCE_PRIVATE;
		source.offset = lister->private_at;
		lister->private_at += image->bytes;
		if (lister->exchange != NULL)
			memcpy(lister->exchange + source.offset, image->data, image->bytes);
	}
	if (lister->exchange != NULL)
		lister->sources[lister->count] = source;
	return ++lister->count;
}

/* Kernels read the build side's keys in the tree, and have no use for its masks. */
static bool
link_is_read(const JoinJob *job, uint32 segment, int link)
{
	return segment < job->join->segment_counts[GG_PROBE_SIDE] ||
		   (link != GG_LINK_KEYS && link != GG_LINK_MASK);
}

static void
segments_list(const JoinJob *job, uint32 from, uint32 to, Lister *lister, GgJoin *copy)
{
	for (uint32 segment = from; segment < to; segment++)
		for (int link = 0; link < GG_LINKS; link++)
		{
			uint64 number = link_is_read(job, segment, link)
								? image_list(lister, &job->images[segment][link])
								: 0;

			if (copy != NULL)
				((GgSegment *) (copy + 1))[segment].links[link] = number;
		}
}

static uint32
segment_count(const GgJoin *join)
{
	return join->segment_counts[GG_PROBE_SIDE] + join->segment_counts[GG_BUILD_SIDE];
}

/* The build side comes first, so that a device short of room keeps that. */
static void
images_list(const JoinJob *job, uint32 from, uint32 to, Lister *lister, GgJoin *copy)
{
	uint64 tree = image_list(lister, &job->tree);

	if (copy != NULL)
	{
		*copy = *job->join;
		copy->tree = tree;
		for (uint32 i = 0; i < segment_count(copy); i++)
			((GgSegment *) (copy + 1))[i] = (GgSegment){join_segments(job->join, 0)[i].first,
														join_segments(job->join, 0)[i].count};
	}
	segments_list(job, job->join->segment_counts[GG_PROBE_SIDE], segment_count(job->join), lister,
				  copy);
	segments_list(job, from, to, lister, copy);
}

static Size
segment_bytes(const JoinJob *job, uint32 segment, bool only_private)
{
	Size bytes = 0;

	for (int link = 0; link < GG_LINKS; link++)
		if (link_is_read(job, segment, link) &&
			!(only_private && job->images[segment][link].is_shared))
			bytes += job->images[segment][link].bytes;
	return bytes;
}

Size
join_image_bytes(const JoinJob *job, Size *private_bytes)
{
	Size bytes = job->tree.bytes;

	*private_bytes = job->tree.is_shared ? 0 : bytes;
	for (uint32 i = 0; i < segment_count(job->join); i++)
	{
		bytes += segment_bytes(job, i, false);
		*private_bytes += segment_bytes(job, i, true);
	}
	return bytes;
}

uint32
join_pair_room(const JoinJob *job)
{
	uint32 flags = job->join->flags;
	bool lists_few =
		(flags & (GG_JOIN_FOLDS | GG_JOIN_ONLY_MARKS)) && !(flags & GG_JOIN_HOST_FILTER);

	return lists_few ? FEWEST_PAIRS_LISTED
					 : (uint32) Min(Max(job->pair_bytes / sizeof(GgJoinPair), FEWEST_PAIRS_LISTED),
									MOST_PAIRS_LISTED);
}

/* Returns the end of the probe segments that the request reads, and lowers *count to fit them. */
static uint32
segments_choose(const JoinJob *job, uint32 from, uint32 first, uint32 *count)
{
	const GgSegment *segments = join_segments(job->join, GG_PROBE_SIDE);
	uint32 to = from, end = 0;

	for (Size bytes = 0; end < first + *count && bytes < MOST_PROBE_BYTES; to++)
	{
		bytes += segment_bytes(job, to, false);
		end = segments[to].first + segments[to].count;
	}
	*count = Min(*count, end - first);
	return to;
}

static JoinRequest
join_request_make(const JoinJob *job, uint32 first, uint32 from, uint32 to)
{
	const GgJoin *join = job->join;
	const GgSegment *segments = join_segments(join, GG_PROBE_SIDE);
	JoinRequest request = {sizeof(GgJoin) + segment_count(join) * sizeof(GgSegment), first};

	if (join->flags & GG_JOIN_FOLDS)
		request.table_words = join->copies * join->slot_count * join->slot_words;
	if (join->flags & GG_JOIN_MARKS(GG_BUILD_SIDE))
		request.mark_count = job->row_counts[GG_BUILD_SIDE];
	if (join->flags & GG_JOIN_MARKS(GG_PROBE_SIDE))
	{
		request.first_mark = segments[from].first;
		request.mark_count = segments[to - 1].first + segments[to - 1].count - request.first_mark;
	}
	return request;
}

const char *
join_request_send(const JoinJob *job, int device, uint32 first, uint32 count, Request *request)
{
	uint32 from = segment_at(job->join, first), to = segments_choose(job, from, first, &count);
	Lister counted = {0};
	Size end = 0, private_at;
	char *exchange;

	images_list(job, from, to, &counted, NULL);
	*request = request_make((GgQuery){.flags = job->kind_flags}, count);
	request->node_count = counted.count;
	request->hit_room = join_pair_room(job);
	request->join = join_request_make(job, first, from, to);
	request->probes_at = space_take(&end, request->join.join_bytes);
	request->nodes_at = space_take(&end, counted.count * sizeof(NodeSource));
	private_at = space_take(&end, counted.private_at);
	request->join.table_at = space_take(&end, request->join.table_words * sizeof(uint32));
	request->join.marks_at = space_take(&end, request->join.mark_count);
	request->hits_at = space_take(&end, request->hit_room * sizeof(GgJoinPair));
	exchange = link_prepare(device, end);
	if (exchange == NULL)
		return NULL;
	images_list(job, from, to,
				&(Lister){exchange, (NodeSource *) (exchange + request->nodes_at), 0, private_at},
				(GgJoin *) (exchange + request->probes_at));
	return request_post(device, request) ? exchange : NULL;
}
