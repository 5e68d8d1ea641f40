#include "postgres.h"

#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "miscadmin.h"
#include "pgstat.h"
#include "storage/fd.h"

#include "device/link.h"
#include "engine/clock.h"

#define EXCHANGE_STEP ((Size) 1 << 20)
#define POLL_MS 100

/* The worker kills a silent service well before this; it is for when the worker is stuck too. */
#define TIMEOUTS_TO_GIVE_UP 2

typedef struct Link
{
	bool open, asking, pinned;
	double asked_at;
	int socket;
	uint64 start; /* which start of the service it leads to */
	char *exchange;
	Size bytes;
	int unsent_fd; /* of an exchange that the service has yet to get, or -1 */
} Link;

static Link links[MOST_DEVICES];

static void
exchange_drop(Link *link)
{
	if (link->exchange != NULL)
		munmap(link->exchange, link->bytes);
	if (link->unsent_fd >= 0)
		close(link->unsent_fd);
	link->exchange = NULL;
	link->bytes = 0;
	link->pinned = false;
	link->unsent_fd = -1;
}

static void
link_close(Link *link)
{
	if (!link->open)
		return;
	exchange_drop(link);
	close(link->socket);
	ReleaseExternalFD();
	*link = (Link){0};
}

static bool
link_open(Link *link, int device, uint64 start)
{
	struct sockaddr_un address = {.sun_family = AF_UNIX};

	if (!AcquireExternalFD())
		return false;
	*link = (Link){.open = true,
				   .socket = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0),
				   .start = start,
				   .unsent_fd = -1};
	strlcpy(address.sun_path, device_socket_path(device), sizeof(address.sun_path));
	return connect(link->socket, (struct sockaddr *) &address, sizeof(address)) == 0;
}

static bool
exchange_create(Link *link, Size bytes)
{
	void *memory = MAP_FAILED;

	exchange_drop(link);
	bytes = TYPEALIGN(EXCHANGE_STEP, bytes + bytes / 4);
	link->unsent_fd = memfd_create("gpugist exchange", MFD_CLOEXEC);
	if (link->unsent_fd >= 0 && ftruncate(link->unsent_fd, (off_t) bytes) == 0)
		memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, link->unsent_fd, 0);
	if (memory == MAP_FAILED)
		return false;
	link->exchange = memory;
	link->bytes = bytes;
	return true;
}

char *
link_prepare(int device, Size bytes)
{
	Link *link = &links[device];
	DeviceStatus status = device_status(device);

	/* The link may be in use already, as a search can run a query that starts another search. */
	if (link->asking || device_bars_role(&status, GetSessionUserId()))
		return NULL;
	if (link->start != status.starts)
		link_close(link);
	if (!(link->open || link_open(link, device, status.starts)) ||
		!(bytes <= link->bytes || exchange_create(link, bytes)))
		link_close(link);
	return link->exchange;
}

bool
link_send(int device, const Request *request)
{
	Link *link = &links[device];
	_Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))] = {0};
	struct iovec body = {(void *) request, sizeof(*request)};
	struct msghdr message = {.msg_iov = &body, .msg_iovlen = 1};

	if (link->unsent_fd >= 0)
	{
		struct cmsghdr *header = (struct cmsghdr *) control;

		*header = (struct cmsghdr){
			.cmsg_len = CMSG_LEN(sizeof(int)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
		memcpy(CMSG_DATA(header), &link->unsent_fd, sizeof(int));
		message.msg_control = control;
		message.msg_controllen = sizeof(control);
	}
	link->asked_at = request->sent_at;
	link->pinned |= request_pins_exchange(request);
	link->asking = sendmsg(link->socket, &message, MSG_NOSIGNAL) == sizeof(*request);
	if (link->unsent_fd >= 0)
		close(link->unsent_fd);
	link->unsent_fd = -1;
	if (!link->asking)
		link_close(link);
	return link->asking;
}

static bool
service_is_alive(int device)
{
	DeviceStatus status = device_status(device);

	return status.state == DEVICE_READY &&
		   clock_seconds() - Max(links[device].asked_at, status.heard_at) <
			   TIMEOUTS_TO_GIVE_UP * device_timeout_ms / 1000.0;
}

LinkNews
link_poll(int device, Reply *reply)
{
	Link *link = &links[device];
	ssize_t got;

	if (!link->asking)
		return LINK_LOST;
	got = recv(link->socket, reply, sizeof(*reply), 0);
	if (got < 0 && (errno == EAGAIN || errno == EINTR) && service_is_alive(device))
		return LINK_SILENT;
	link->asking = false;
	if (got == sizeof(*reply))
		return LINK_REPLY;
	link_close(link);
	return LINK_LOST;
}

void
links_await(DeviceSet devices)
{
	int sockets[MOST_DEVICES];
	int count = 0;

	for (int device = 0; device < MOST_DEVICES; device++)
		if ((devices & DEVICE_BIT(device)) && links[device].asking)
			sockets[count++] = links[device].socket;
	sockets_await(sockets, count, POLL_MS);
	CHECK_FOR_INTERRUPTS();
}

DeviceSet
links_unpinned(DeviceSet devices, Size bytes)
{
	for (int device = 0; device < MOST_DEVICES; device++)
		if (links[device].pinned && links[device].bytes >= bytes)
			devices &= ~DEVICE_BIT(device);
	return devices;
}

void
links_abandon(void)
{
	for (int device = 0; device < MOST_DEVICES; device++)
		if (links[device].asking)
			link_close(&links[device]);
}

void
links_abort(int code, Datum unused)
{
	links_abandon();
}
