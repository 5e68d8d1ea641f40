/*
 * The unit test programs are linked with assertions, in the engine, the service and the scheduler.
 */
#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"
#include "engine/bfs.h"
#include "scheduler/schedule.h"

/* Calls `misuse` in a child process, which must abort with a failed assertion in `file`. */
static void
assert_aborts_in(const char *file, void (*misuse)(void))
{
	char message[512] = "";
	int ends[2], status;
	pid_t child;

	assert_int_equal(pipe(ends), 0);
	if ((child = fork()) == 0)
	{
		setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
		signal(SIGABRT, SIG_DFL);
		signal(SIGSEGV, SIG_DFL);
		dup2(ends[1], STDERR_FILENO);
		misuse();
		_exit(0);
	}
	close(ends[1]);
	assert_int_equal(waitpid(child, &status, 0), child);
	assert_true(WIFSIGNALED(status) && WTERMSIG(status) == SIGABRT);
	assert_true(read(ends[0], message, sizeof(message) - 1) > 0);
	assert_true(strstr(message, file) != NULL && strstr(message, "assertion failed") != NULL);
	close(ends[0]);
}

static void
bfs_start_for_nearest(void)
{
	static Bfs bfs;

	bfs_start(&bfs, cpu_variants(), (GgQuery){.flags = GG_ORDERED, .keep = 2}, NULL, NULL, 0,
			  (FusedCounters){0});
}

/* The runner is not touched before the request is checked, so none is needed. */
static void
search_without_a_tree(void)
{
	runner_run(NULL, &(Request){0}, (Exchange){0});
}

static void
schedule_an_empty_batch(void)
{
	static RouteModel routes[ROUTES];
	static IndexModel index;
	static Schedule schedule;

	schedule_begin(&schedule, routes, &index, &(Batch){0}, 0);
}

static void
broken_invariants_abort(void **state)
{
	assert_aborts_in("src/engine/bfs.c", bfs_start_for_nearest);
	assert_aborts_in("src/service/runner.c", search_without_a_tree);
	assert_aborts_in("src/scheduler/schedule.c", schedule_an_empty_batch);
}

RUN_TESTS(cmocka_unit_test(broken_invariants_abort))
