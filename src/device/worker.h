/* The background worker that starts, watches and restarts the device services. */
#ifndef GG_WORKER_H
#define GG_WORKER_H

/* Registers the worker with the postmaster, while the library is preloaded. */
extern void worker_register(void);
extern PGDLLEXPORT void gpugist_worker_main(Datum unused);

/* Lets a barred device be started again.  Returns false if it was not barred. */
extern bool worker_unbar(int device);

#endif
