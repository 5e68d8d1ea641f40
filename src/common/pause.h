/*
 * Places where a test can hold a search, so as to force a race.
 *
 * The nth time that a backend reaches the place that gpugist.inject_pause names, counted from when
 * that was set, it waits until no other session holds advisory lock n.
 */
#ifndef GG_PAUSE_H
#define GG_PAUSE_H

typedef enum PausePoint
{
	PAUSE_NONE,
	PAUSE_PAGE,  /* before an index page is checked */
	PAUSE_IMAGE, /* between copying an index page and caching its image */
	PAUSE_MAP,   /* between finding hits and asking the visibility map about them */
	PAUSE_HEAP,  /* between finding hits and fetching their rows */
	PAUSE_DEAD,  /* between finding that rows are dead and marking their index entries */
	PAUSE_RUN,   /* between reading a run's bits in the visibility map and reading its pages */
	PAUSE_STAMP, /* between listing or comparing a run's pages and caching the result */
	PAUSE_COLUMN /* before a column of a segment is read from the heap */
} PausePoint;

extern int injected_pause;

extern void pause_define(void);
extern void pause_wait(void);

/* The caller must hold no buffer lock or other lightweight lock. */
static inline void
pause_at(PausePoint point)
{
	if (unlikely(injected_pause == (int) point))
		pause_wait();
}

#endif
