/* Serves the backends' requests, one at a time and fairly. */
#ifndef GG_SERVER_H
#define GG_SERVER_H

#include "service/runner.h"

/* Sends a Report to the worker; `info` may be NULL.  Exits if the worker is gone. */
extern void report_send(ReportKind kind, const DeviceInfo *info, const char *message);

/* Reports a failure to the worker, and exits. */
extern _Noreturn void service_fail(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Listens at `path`, reports that it is ready, and serves until the worker goes away. */
extern _Noreturn void server_run(Gpu gpu, Runner *runner, const char *path);

#endif
