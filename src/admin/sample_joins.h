/*
 * Fused joins of made-up boxes, for calibration to time.  They bypass the planner and the heap, as
 * a table that was made in the same transaction could not share its column images.
 */
#ifndef GG_SAMPLE_JOINS_H
#define GG_SAMPLE_JOINS_H

typedef struct SampleJoins SampleJoins;

/* Makes their images, which are held until the current memory context goes. */
extern SampleJoins *sample_joins_create(void);

/* Runs joins of growing size where gpugist.device says, for about `seconds` at most. */
extern void sample_joins_run(SampleJoins *joins, double seconds);

#endif
