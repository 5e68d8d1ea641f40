#include "service/server.h"

#include <errno.h>
#include <math.h>
#include <poll.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "engine/clock.h"
#include "service/accounts.h"

/* A role's exchanges beyond this are not pinned, and cost one more copy. */
#define MOST_PINNED_A_ROLE ((size_t) 512 << 20)

/*
 * This many descriptors are kept free for drivers, and for the exchanges that come with requests.
 */
#define SPARE_DESCRIPTORS 16

/* An idle service that has large buffers wakes this often, to see if it can free them. */
#define TRIM_MS 1000

enum
{
	POLL_CONTROL,
	POLL_LISTENER,
	POLL_CLIENTS
};

/* What one role has used of the service.  Times are seconds on a fair queue's virtual clock. */
typedef struct Account
{
	double served;
	double clock; /* of the queue of its own clients */
	size_t pinned_bytes;
} Account;

typedef struct Client
{
	Exchange exchange;
	Request request;
	Account *account;    /* of the request */
	Account *pinned_for; /* NULL until pinning the exchange was tried */
	bool waiting;
	double served;
} Client;

typedef struct Server
{
	Gpu gpu;
	Runner *runner;
	struct pollfd *polls;
	Client *clients; /* parallel to `polls`, from POLL_CLIENTS on */
	size_t count;
	double clock; /* the virtual time at which the last request began */
	double free_at;
	Account accounts[ROLE_ACCOUNTS];
} Server;

void
report_send(ReportKind kind, const DeviceInfo *info, const char *message)
{
	Report report = {.kind = kind};

	if (info != NULL)
		report.info = *info;
	snprintf(report.message, sizeof(report.message), "%s", message);
	if (send(SERVICE_CONTROL_FD, &report, sizeof(report), MSG_NOSIGNAL) < 0)
		_exit(0);
}

void
service_fail(const char *format, ...)
{
	char message[BACKEND_MESSAGE];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(message, sizeof(message), format, arguments);
	va_end(arguments);
	report_send(REPORT_FAILED, NULL, message);
	_exit(0);
}

static void
server_add(Server *server, int socket)
{
	server->polls = reallocarray(server->polls, server->count + 1, sizeof(struct pollfd));
	server->clients = reallocarray(server->clients, server->count + 1, sizeof(Client));
	if (server->polls == NULL || server->clients == NULL)
		service_fail("out of memory");
	server->polls[server->count] = (struct pollfd){.fd = socket, .events = POLLIN};
	server->clients[server->count++] = (Client){0};
}

static void
exchange_drop(Server *server, Client *client)
{
	Exchange *exchange = &client->exchange;

	if (client->pinned_for != NULL)
		client->pinned_for->pinned_bytes -= exchange->bytes;
	client->pinned_for = NULL;
	if (exchange->pinned)
		server->gpu.backend->unpin(server->gpu.device, exchange->base);
	if (exchange->base != NULL)
		munmap(exchange->base, exchange->bytes);
	*exchange = (Exchange){0};
}

static void
server_remove(Server *server, size_t place)
{
	exchange_drop(server, &server->clients[place]);
	close(server->polls[place].fd);
	server->count--;
	server->polls[place] = server->polls[server->count];
	server->clients[place] = server->clients[server->count];
}

static void
exchange_map(Exchange *exchange, int fd)
{
	struct stat status;
	void *base = MAP_FAILED;

	if (fstat(fd, &status) == 0)
		base = mmap(NULL, (size_t) status.st_size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (base != MAP_FAILED)
		*exchange = (Exchange){base, (size_t) status.st_size, false};
	close(fd);
}

/*
 * Reads a client's request, and maps its exchange if one comes with it.  Returns false if the
 * client is gone, or the request is not valid.
 */
static bool
request_read(Server *server, size_t place)
{
	Client *client = &server->clients[place];
	const Request *request = &client->request;
	_Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
	struct iovec body = {&client->request, sizeof(Request)};
	struct msghdr message = {.msg_iov = &body,
							 .msg_iovlen = 1,
							 .msg_control = control,
							 .msg_controllen = sizeof(control)};

	if (recvmsg(server->polls[place].fd, &message, 0) != sizeof(Request) ||
		(message.msg_flags & MSG_CTRUNC))
		return false;
	if (CMSG_FIRSTHDR(&message) != NULL)
	{
		int fd;

		memcpy(&fd, CMSG_DATA(CMSG_FIRSTHDR(&message)), sizeof(fd));
		exchange_drop(server, client);
		exchange_map(&client->exchange, fd);
	}
	client->waiting = true;
	client->account = &server->accounts[role_account(request->role)];
	client->account->served = fmax(client->account->served, server->clock);
	client->served = fmax(client->served, client->account->clock);
	return request_is_valid(request, client->exchange);
}

static void
fault_inject(Gpu gpu, Fault fault)
{
	if (fault == FAULT_KILL)
		raise(SIGKILL);
	else if (fault == FAULT_HANG)
		raise(SIGSTOP);
	else if (fault == FAULT_ALLOCATION)
		/* Some drivers look for the memory only when it is used. */
		gpu.backend->zero(gpu.device, gpu.backend->alloc(gpu.device, (size_t) 1 << 46), 0,
						  sizeof(uint32_t));
	else if (fault == FAULT_KERNEL)
		gpu.backend->launch(gpu.device, QUEUE_WORK, KERNEL_COUNT, 1, &(GgLaunch){0},
							(GpuBuffer[]){NULL});
}

/*
 * Pins the client's exchange, if that pays and its role is within its limit.  Returns the bytes
 * that were offered to the driver.
 */
static size_t
exchange_pin(Gpu gpu, Client *client)
{
	Exchange *exchange = &client->exchange;

	if (client->pinned_for != NULL || !request_pins_exchange(&client->request) ||
		client->account->pinned_bytes + exchange->bytes > MOST_PINNED_A_ROLE)
		return 0;
	client->pinned_for = client->account;
	client->pinned_for->pinned_bytes += exchange->bytes;
	exchange->pinned = gpu.backend->pin(gpu.device, exchange->base, exchange->bytes, false);
	return exchange->bytes;
}

static void
status_file_write(uint32_t role)
{
	if (pwrite(SERVICE_STATUS_FD, &role, sizeof(role), 0) != sizeof(role))
		service_fail("could not note whose request it runs: %m");
}

/* To the backend, which learns from a request's time, this looks like a wait for another request.
 */
static void
kernel_compile(Server *server, const Request *request)
{
	if (!runner_must_compile(server->runner, request))
		return;
	report_send(REPORT_COMPILING, NULL, "");
	runner_compile(server->runner, request);
	report_send(REPORT_ALIVE, NULL, "");
	server->free_at = clock_seconds();
}

static void
request_serve(Server *server, size_t place)
{
	Gpu gpu = server->gpu;
	Client *client = &server->clients[place];
	double began = clock_seconds();
	size_t pinned_bytes;
	Reply reply;

	status_file_write(client->request.of_superuser ? 0 : client->request.role);
	pinned_bytes = exchange_pin(gpu, client);
	fault_inject(gpu, client->request.fault);
	client->exchange.socket = &server->polls[place].fd;
	reply = runner_run(server->runner, &client->request, client->exchange);
	if (gpu_failed(gpu))
		service_fail("%s", gpu.backend->error(gpu.device));
	if (client->request.fault == FAULT_LATE_KILL)
		raise(SIGKILL);
	status_file_write(0);

	server->clock = client->account->served;
	client->account->clock = client->served;
	reply.pinned_bytes += pinned_bytes;
	reply.free_at = server->free_at;
	reply.ended_at = server->free_at = clock_seconds();
	client->served += reply.ended_at - began;
	client->account->served += reply.ended_at - began;
	client->waiting = false;
	if (send(server->polls[place].fd, &reply, sizeof(reply), MSG_NOSIGNAL | MSG_DONTWAIT) < 0)
		server_remove(server, place);
}

static bool
client_precedes(const Client *a, const Client *b)
{
	return a->account == b->account ? a->served < b->served
									: a->account->served < b->account->served;
}

/*
 * Start-time fair queueing, among roles and then among a role's clients: the waiting one that has
 * had the least device time goes first, and an idle one saves none up.  So a small request waits
 * for little more than the one under way, and a role gains nothing by more sessions.  Returns 0 if
 * nobody waits.
 */
static size_t
client_next(const Server *server)
{
	size_t best = 0;

	for (size_t i = POLL_CLIENTS; i < server->count; i++)
	{
		const Client *client = &server->clients[i];

		if (client->waiting && (best == 0 || client_precedes(client, &server->clients[best])))
			best = i;
	}
	return best;
}

/* A client that would take one of the last descriptors is turned away, and uses the CPU. */
static void
client_accept(Server *server)
{
	int socket = accept4(server->polls[POLL_LISTENER].fd, NULL, NULL, SOCK_CLOEXEC);
	struct rlimit files;

	if (socket < 0 && errno != EAGAIN && errno != ECONNABORTED)
		service_fail("could not accept a connection: %m");
	if (socket < 0)
		return;
	if (getrlimit(RLIMIT_NOFILE, &files) == 0 &&
		(rlim_t) socket + SPARE_DESCRIPTORS < files.rlim_cur)
		server_add(server, socket);
	else
		close(socket);
}

/*
 * Waits up to `timeout` for pings, requests and connections, and takes them in.  Returns whether a
 * new client came, whose request has yet to be read.
 */
static bool
server_listen(Server *server, int timeout)
{
	char ping;

	if (poll(server->polls, server->count, timeout) <= 0)
		return false;
	if (server->polls[POLL_CONTROL].revents != 0)
	{
		if (recv(SERVICE_CONTROL_FD, &ping, 1, 0) <= 0)
			_exit(0);
		report_send(REPORT_ALIVE, NULL, "");
	}
	for (size_t i = server->count; i-- > POLL_CLIENTS;)
		if (server->polls[i].revents != 0 && !request_read(server, i))
			server_remove(server, i);
	if (server->polls[POLL_LISTENER].revents == 0)
		return false;
	client_accept(server);
	return true;
}

void
server_run(Gpu gpu, Runner *runner, const char *path)
{
	static Server server;
	struct sockaddr_un address = {.sun_family = AF_UNIX};
	int listener = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	snprintf(address.sun_path, sizeof(address.sun_path), "%s", path);
	unlink(path);
	umask(S_IRWXG | S_IRWXO);
	if (listener < 0 || bind(listener, (struct sockaddr *) &address, sizeof(address)) != 0 ||
		listen(listener, SOMAXCONN) != 0)
		service_fail("could not listen at \"%s\": %m", path);
	server = (Server){.gpu = gpu, .runner = runner};
	server_add(&server, SERVICE_CONTROL_FD);
	server_add(&server, listener);
	report_send(REPORT_READY, NULL, "");

	for (;;)
	{
		int idle_ms = runner_trim(runner, clock_seconds()) ? TRIM_MS : -1;
		size_t next;

		if (server_listen(&server, client_next(&server) == 0 ? idle_ms : 0))
			continue;
		next = client_next(&server);
		if (next == 0)
			continue;
		kernel_compile(&server, &server.clients[next].request);
		request_serve(&server, next);
	}
}
