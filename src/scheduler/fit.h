/* A linear model of a time: a sum of terms, each a count times a price that is learned. */
#ifndef GG_FIT_H
#define GG_FIT_H

#include <stddef.h>

/* The calibration file stores prices in this order. */
typedef enum Term
{
	TERM_FIXED,
	TERM_PROBES, /* and so the bytes sent */
	TERM_PAIRS,  /* visits of a probe to a node */
	TERM_HITS,   /* and so the bytes returned */
	TERM_PAGES,
	TERM_PAGED_BYTES,
	TERM_PINNED_BYTES,
	TERMS
} Term;

/* The count of each term in some piece of work. */
typedef struct Load
{
	double of[TERMS];
} Load;

/* The price of each term.  A price of zero stays zero, as that term is no part of this time. */
typedef struct Fit
{
	double seconds_per[TERMS];
	double drift; /* of recent errors, as a logarithm */
} Fit;

typedef struct Sample
{
	Load load;
	double seconds;
} Sample;

/* Returns the seconds that the load is expected to take. */
static inline double
fit_predict(const Fit *fit, const Load *load)
{
	double seconds = 0;

	for (int term = 0; term < TERMS; term++)
		seconds += fit->seconds_per[term] * load->of[term];
	return seconds;
}

/*
 * Moves the prices toward a sample: a little for one surprise, and most of the way for several in a
 * row.
 */
extern void fit_learn(Fit *fit, const Sample *sample);

/* Moves the prices halfway toward a sample.  It is for prices that have gone stale. */
extern void fit_relearn(Fit *fit, const Sample *sample);

/*
 * Sets the prices so as to make the relative errors over all samples small.  Prices that they
 * cannot tell apart keep their ratio.
 */
extern void fit_calibrate(Fit *fit, const Sample *samples, size_t count);

#endif
