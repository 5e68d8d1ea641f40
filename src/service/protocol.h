/*
 * How the server talks to a device service.  Both sides come from one build, and every message is
 * one struct in one packet of a sequenced-packet socket.
 *
 * The worker starts `gpugist-service` with a control socket, on which the service sends Reports and
 * answers each byte it is sent with REPORT_ALIVE.  When that socket closes, the service exits.
 *
 * A backend connects to the service's listening socket, and has at most one Request open on it.
 * Probes, the node table and the results lie in an *exchange*: a memfd that the backend makes and
 * passes along with a Request, and that nobody else shares.  A backend that gives up on a Request
 * closes the socket and drops the exchange, so a late service writes where nobody reads.
 *
 * A Request stands alone.  Its table names each image by an id that is never reused, and says where
 * the service can copy it from; the backend pins those images until the Reply.  If it gives up
 * sooner, the service may copy an image that is being evicted and overwritten.  No backend can pin
 * that id again, so no later table names the damaged copy.  The same goes for the pieces of
 * attachments; but kernels follow links within those, so the service first makes sure that the
 * backend has not given up.
 *
 * While it runs a Request, the service keeps the sender's role written in its *status file*, a
 * memfd that the worker reads if the service fails.  The role is 0 between Requests, and for a
 * superuser's.
 */
#ifndef GG_PROTOCOL_H
#define GG_PROTOCOL_H

#include "backend.h"
#include "engine/jobs.h"

#define SERVICE_PROGRAM "gpugist-service"
#define SERVICE_CONTROL_FD 3
#define SERVICE_IMAGES_FD 4 /* the image cache's memory */
#define SERVICE_STATUS_FD 5

#define REQUEST_MOST_PROBES (1u << 20)
#define REQUEST_MOST_PROBE_BYTES (64u << 20)

#define FEWEST_PROBES_WORTH_PINNING 16384
#define REPLY_MOST_SPANS 16

typedef enum ReportKind
{
	REPORT_DEVICE, /* `list` sends one for each device */
	REPORT_READY,
	REPORT_ALIVE,
	REPORT_COMPILING, /* it will be silent, as while it starts, until it sends REPORT_ALIVE */
	REPORT_FAILED     /* a service sends this just before it exits */
} ReportKind;

/* Running totals of one service. */
typedef struct PagingCounts
{
	uint64_t resident_bytes;
	uint64_t page_ins;
	uint64_t paged_bytes;
	uint64_t evictions;
} PagingCounts;

typedef struct Report
{
	ReportKind kind;
	DeviceInfo info;
	char message[BACKEND_MESSAGE];
} Report;

/*
 * In a NodeSource, GG_NODE_READY says that the backend has the image.  It lies in the exchange if
 * this flag is set too, and else in the image cache.
 */
#define SOURCE_PRIVATE 0x100u

/* One row of the node table in a Request. */
typedef struct NodeSource
{
	uint64_t id;
	uint64_t replaces; /* an older image of the same page, or 0 */
	uint64_t offset;
	uint32_t first_child, right;
	uint16_t count, flags;
	uint32_t bytes; /* how much of the image a device holds */
} NodeSource;

/* Points at which tests make a service fail. */
typedef enum Fault
{
	FAULT_NONE,
	FAULT_KILL,      /* dies on reading the request */
	FAULT_LATE_KILL, /* dies with the hits written and no reply sent */
	FAULT_HANG,
	FAULT_ALLOCATION, /* asks the driver for more memory than there is */
	FAULT_KERNEL      /* launches a kernel that does not exist */
} Fault;

/*
 * What a fused join (kernels/join.h) adds to a Request.  The GgJoin and its segments lie at
 * `probes_at`.  Each of their links is 0, or one more than the number of a NodeSource at
 * `nodes_at`, of which only `id`, `offset`, `bytes` and SOURCE_PRIVATE count.  One with an id of 0
 * is sent for this request alone.  The probes are `probe_count` positions from `first` on.
 *
 * The results are the table of `table_words`, with all its copies; the marks of `mark_count` rows
 * from `first_mark` on; and at `hits_at`, `Reply.count` of at most `hit_room` GgJoinPairs.
 */
typedef struct JoinRequest
{
	uint32_t join_bytes;
	uint32_t first;
	uint32_t table_words;
	uint32_t first_mark, mark_count;
	uint64_t table_at, marks_at; /* offsets in the exchange */
} JoinRequest;

/* One job for a device.  One whose kind uses no tree needs no nodes and no levels. */
typedef struct Request
{
	GgQuery query;
	uint32_t probe_count, node_count, hit_room;
	uint32_t levels;      /* of the table's tree */
	uint32_t role;        /* the session's user */
	uint64_t extra_bytes; /* of visibility masks and private attachments, which follow the probes */
	uint64_t gathered_bytes; /* of shared attachments, which follow those only on the device */
	uint32_t piece_count;    /* of the latter; each is a NodeSource, filled in as for gg_gather() */
	Fault fault;
	bool of_superuser;
	bool traced;    /* wait after each phase, and time it */
	bool meets_all; /* its depth-first traversals will, between them, visit most nodes */
	double sent_at;
	double most_seconds; /* a time limit, so that the service does not seem hung; or 0 for none */
	uint64_t probes_at, nodes_at, pieces_at, missing_at, hits_at; /* offsets in the exchange */
	JoinRequest join;
} Request;

/*
 * Returns whether the service pins the request's exchange, which then stays so.  It does for every
 * fused join, whose exchange does not grow with its probes.
 */
static inline bool
request_pins_exchange(const Request *request)
{
	return request->probe_count >= FEWEST_PROBES_WORTH_PINNING ||
		   job_info(&request->query)->is_fused_join;
}

/* Returns the bytes at `probes_at`: the probes, and all that they refer to. */
static inline size_t
request_probe_bytes(const Request *request)
{
	if (job_info(&request->query)->attachments > 0)
		return regions_bytes(request->probe_count) + request->extra_bytes;
	return request->probe_count * sizeof(GgBox) * query_boxes(&request->query);
}

/*
 * Returns the bytes at `hits_at`.  A depth-first job has query.keep candidates there for each
 * probe.  Any other has its pair counts, if its kind counts pairs, and then its hits.
 */
static inline size_t
request_result_bytes(const Request *request)
{
	return job_info(&request->query)->depth_first
			   ? request->probe_count * sizeof(uint64_t) * request->query.keep
			   : pair_counts_bytes(&request->query, request->probe_count) +
					 request->hit_room * sizeof(GgHit);
}

typedef enum ReplyStatus
{
	REPLY_DONE,    /* `count` hits, whose probes are places in the request; or the candidates */
	REPLY_MISSING, /* no hits: ask again with the `count` listed nodes ready */
	REPLY_FULL,    /* no hits: ask for fewer probes */
	REPLY_LATE     /* no hits: the time ran out */
} ReplyStatus;

typedef enum Phase
{
	PHASE_UPLOAD,
	PHASE_KERNELS,
	PHASE_PAGE_IN,
	PHASE_DOWNLOAD
} Phase;

typedef struct Span
{
	Phase phase;
	double began, ended;
	uint64_t bytes;
} Span;

/* Times are by clock_seconds(). */
typedef struct Reply
{
	ReplyStatus status;
	uint32_t count;
	PagingCounts before, after;
	uint64_t pairs;   /* of a fused join, its steps */
	uint64_t decided; /* of a fused join, the exact tests that it was certain of */
	uint64_t pinned_bytes;
	double free_at; /* when the service ended the request before this one */
	double ended_at;
	uint32_t span_count;
	Span spans[REPLY_MOST_SPANS];
} Reply;

#endif
