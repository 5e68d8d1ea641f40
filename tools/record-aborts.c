/*
 * tools/asserts preloads this into every process.  One that aborts leaves a file in the folder
 * GPUGIST_ABORTS, with the end of its log, which names the assertion, and a backtrace.
 */
#include <dlfcn.h>
#include <execinfo.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/sendfile.h>
#include <unistd.h>

#define LOG_BYTES 8192
#define MOST_FRAMES 64

static char folder[PATH_MAX / 2];

// NOLINTBEGIN(bugprone-signal-handler): abort() calls this at once, and then ends the process.
static void
abort_record(int number)
{
	char path[PATH_MAX];
	void *frames[MOST_FRAMES];

	snprintf(path, sizeof(path), "%s/%d", folder, (int) getpid());

	int report = open(path, O_WRONLY | O_CREAT, 0644);
	int log = open("/proc/self/fd/2", O_RDONLY | O_NONBLOCK);
	off_t end = lseek(log, 0, SEEK_END);
	off_t start = end > LOG_BYTES ? end - LOG_BYTES : 0;

	if (end > 0)
		sendfile(report, log, &start, LOG_BYTES);
	dprintf(report, "\nBacktrace:\n");
	backtrace_symbols_fd(frames, backtrace(frames, MOST_FRAMES), report);
}
// NOLINTEND(bugprone-signal-handler)

/* PoCL's LLVM would replace the handler in a service, with one that does not pass the signal on. */
int
sigaction(int number, const struct sigaction *action, struct sigaction *old)
{
	static int (*real)(int, const struct sigaction *, struct sigaction *);

	if (real == NULL)
		real = dlsym(RTLD_NEXT, "sigaction");
	return real(number, number == SIGABRT ? NULL : action, old);
}

/* The folder's name is copied, because PostgreSQL writes its process title over the environment. */
__attribute__((constructor)) static void
handler_install(void)
{
	const char *name = getenv("GPUGIST_ABORTS");

	if (name == NULL)
		return;
	snprintf(folder, sizeof(folder), "%s", name);
	signal(SIGABRT, abort_record);
}
