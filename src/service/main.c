/*
 * gpugist-service FOLDER BACKEND                          lists the back end's devices
 * gpugist-service FOLDER BACKEND ORDINAL BYTES SOCKET     serves one, with BYTES for images
 *
 * Only the server's worker starts it; see protocol.h.  It exits with 0 whatever happens, since a
 * postmaster that adopts it takes any other status for a crash.
 */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "service/server.h"

static void
leave(int signal_number)
{
	_exit(0);
}

static void
signals_set(void)
{
	signal(SIGTERM, leave);
	signal(SIGQUIT, leave);
	signal(SIGINT, SIG_IGN);
	signal(SIGHUP, SIG_IGN);
	signal(SIGSEGV, SIG_DFL);
}

static void
process_prepare(void)
{
	struct rlimit files;

	signals_set();
	prctl(PR_SET_PDEATHSIG, SIGTERM);
	closefrom(SERVICE_STATUS_FD + 1);

	/* One descriptor for each session. */
	if (getrlimit(RLIMIT_NOFILE, &files) == 0)
	{
		files.rlim_cur = files.rlim_max;
		setrlimit(RLIMIT_NOFILE, &files);
	}
}

static ImageSpace
cache_map(void)
{
	struct stat status;
	void *base = MAP_FAILED;

	if (fstat(SERVICE_IMAGES_FD, &status) == 0)
		base = mmap(NULL, (size_t) status.st_size, PROT_READ, MAP_SHARED, SERVICE_IMAGES_FD, 0);
	if (base == MAP_FAILED)
		service_fail("could not map the image cache: %m");
	close(SERVICE_IMAGES_FD);
	return (ImageSpace){base, (size_t) status.st_size, .read_only = true};
}

static _Noreturn void
serve(const Backend *backend, int ordinal, uint64_t capacity, const char *path)
{
	ImageSpace cache = cache_map();
	Gpu gpu = {backend, backend->open(ordinal)};
	Runner *runner;

	if (gpu.device == NULL)
		service_fail("out of memory");
	if (!runner_self_test(gpu))
		service_fail("%s", gpu_failed(gpu) ? backend->error(gpu.device)
										   : "the device failed its self-test");
	runner = runner_create(gpu, capacity, cache);
	if (runner == NULL)
		service_fail("out of memory");
	/* Drivers install handlers of their own. */
	signals_set();
	server_run(gpu, runner, path);
}

int
main(int argc, char **argv)
{
	DeviceInfo infos[BACKEND_MOST_DEVICES] = {0};
	char message[BACKEND_MESSAGE];
	const Backend *backend;
	int count;

	if (argc != 3 && argc != 6)
	{
		fprintf(stderr, "%s is started by the PostgreSQL server, not by hand\n", SERVICE_PROGRAM);
		return EXIT_FAILURE;
	}
	process_prepare();
	backend = backend_load(argv[1], argv[2], message);
	if (backend == NULL)
		service_fail("%s", message);
	if (argc == 6)
		serve(backend, (int) strtol(argv[3], NULL, 10), strtoull(argv[4], NULL, 10), argv[5]);

	count = backend->list(infos, message);
	if (count == 0)
		service_fail("%s", message);
	for (int i = 0; i < count; i++)
		report_send(REPORT_DEVICE, &infos[i], "");
	_exit(0);
}
