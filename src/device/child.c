#include "postgres.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "device/child.h"
#include "tree/cache.h"

#define MOST_ARGUMENTS 8

/* The service and the back ends lie in a folder beside this library. */
static const char *
service_folder(void)
{
	static char folder[MAXPGPATH];
	Dl_info library;

	if (folder[0] == '\0' && dladdr(folder, &library) != 0)
	{
		strlcpy(folder, library.dli_fname, sizeof(folder));
		get_parent_directory(folder);
		strlcat(folder, "/gpugist-runtime", sizeof(folder));
	}
	return folder;
}

/*
 * Starts the program with default signal handling, and with its three descriptors at the numbers of
 * protocol.h.  Returns 0 or an errno.
 */
static int
spawn(pid_t *pid, char *const *argv, int control, int status_file)
{
	/*
	 * These copies lie above all the target numbers, so that filling one cannot overwrite another's
	 * source.
	 */
	int high_control = fcntl(control, F_DUPFD_CLOEXEC, SERVICE_STATUS_FD + 1);
	int high_images = fcntl(cache_images_fd(), F_DUPFD_CLOEXEC, SERVICE_STATUS_FD + 1);
	int high_status_file = fcntl(status_file, F_DUPFD_CLOEXEC, SERVICE_STATUS_FD + 1);
	posix_spawn_file_actions_t actions;
	posix_spawnattr_t attributes;
	sigset_t signals;
	int error;

	if (high_control < 0 || high_images < 0 || high_status_file < 0)
		error = errno;
	else
	{
		posix_spawn_file_actions_init(&actions);
		posix_spawn_file_actions_adddup2(&actions, high_control, SERVICE_CONTROL_FD);
		posix_spawn_file_actions_adddup2(&actions, high_images, SERVICE_IMAGES_FD);
		posix_spawn_file_actions_adddup2(&actions, high_status_file, SERVICE_STATUS_FD);
		posix_spawnattr_init(&attributes);
		sigemptyset(&signals);
		posix_spawnattr_setsigmask(&attributes, &signals);
		sigfillset(&signals);
		posix_spawnattr_setsigdefault(&attributes, &signals);
		posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
		error = posix_spawn(pid, argv[0], &actions, &attributes, argv, environ);
		posix_spawnattr_destroy(&attributes);
		posix_spawn_file_actions_destroy(&actions);
	}
	close(high_control);
	close(high_images);
	close(high_status_file);
	return error;
}

void
child_start(Child *child, const char *const *arguments)
{
	char program[MAXPGPATH + sizeof(SERVICE_PROGRAM)];
	const char *argv[MOST_ARGUMENTS] = {program, service_folder()};
	int sockets[2];

	snprintf(program, sizeof(program), "%s/%s", service_folder(), SERVICE_PROGRAM);
	for (int i = 0; arguments[i] != NULL; i++)
		argv[2 + i] = arguments[i];

	*child = (Child){.control = -1, .status_file = memfd_create("gpugist status", MFD_CLOEXEC)};
	if (child->status_file >= 0 &&
		socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, sockets) == 0)
	{
		int error = spawn(&child->pid, (char *const *) argv, sockets[1], child->status_file);

		close(sockets[1]);
		if (error == 0)
		{
			child->control = sockets[0];
			return;
		}
		close(sockets[0]);
		errno = error;
	}
	child->pid = 0;
	snprintf(child->cause, sizeof(child->cause), "could not start \"%s\": %m", program);
	close(child->status_file);
}

bool
child_read(Child *child, Report *report)
{
	ssize_t got;

	if (child->control < 0)
		return false;
	got = recv(child->control, report, sizeof(*report), MSG_DONTWAIT);
	if (got == sizeof(*report) && report->kind != REPORT_FAILED)
		return true;
	if (got == sizeof(*report))
		child_stop(child, report->message);
	/*
	 * A child that dies with a ping unread causes ECONNRESET, behind which its last report may
	 * still wait.
	 */
	else if (got >= 0 || (errno != EAGAIN && errno != EINTR && errno != ECONNRESET))
		child_stop(child, "");
	return false;
}

void
child_stop(Child *child, const char *cause)
{
	if (child->control < 0)
		return;
	kill(child->pid, SIGKILL);
	close(child->control);
	child->control = -1;
	strlcpy(child->cause, cause, sizeof(child->cause));
}

bool
child_reap(Child *child, bool wait)
{
	int status = 0;
	pid_t reaped;

	if (child->pid == 0)
		return true;
	while ((reaped = waitpid(child->pid, &status, wait ? 0 : WNOHANG)) < 0 && errno == EINTR)
		continue;
	if (reaped == 0)
		return false;
	child->pid = 0;
	if (pread(child->status_file, &child->suspect, sizeof(Oid), 0) != sizeof(Oid))
		child->suspect = InvalidOid;
	close(child->status_file);
	if (child->cause[0] == '\0')
	{
		char *ending = wait_result_to_str(status);

		strlcpy(child->cause, ending, sizeof(child->cause));
		pfree(ending);
	}
	return true;
}
