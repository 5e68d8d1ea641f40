#include "scheduler/fit.h"

#include <math.h>

#include "engine/asserts.h"

#define LEAST_GAIN 0.08
#define MOST_GAIN 0.9
#define DRIFT_OF_NOISE 0.15 /* drift within this adds no gain */
#define MOST_ERROR 3.0      /* as logarithms */
#define MOST_CALIBRATION_ERROR 0.2
#define CALIBRATION_PASSES 400

/* Prices stay within these, so that none overflows or becomes too small to recover. */
#define LEAST_PRICE 1e-15
#define MOST_PRICE 10.0

static double
clamp(double value, double least, double most)
{
	return fmin(fmax(value, least), most);
}

static double
error_of(const Fit *fit, const Sample *sample, double most)
{
	double predicted = fit_predict(fit, &sample->load);

	return predicted > 0 && sample->seconds > 0
			   ? clamp(log(sample->seconds / predicted), -most, most)
			   : 0;
}

/* Scales the prediction for `load` by about e^step.  Each price moves by its term's share of it. */
static void
fit_step(Fit *fit, const Load *load, double step)
{
	double total = fit_predict(fit, load);
	double shares[TERMS], norm = 0;

	if (step == 0)
		return;
	for (int term = 0; term < TERMS; term++)
	{
		shares[term] = fit->seconds_per[term] * load->of[term] / total;
		norm += shares[term] * shares[term];
	}
	for (int term = 0; term < TERMS; term++)
		if (shares[term] > 0)
			fit->seconds_per[term] = clamp(fit->seconds_per[term] * exp(step * shares[term] / norm),
										   LEAST_PRICE, MOST_PRICE);
}

void
fit_learn(Fit *fit, const Sample *sample)
{
	double error = error_of(fit, sample, MOST_ERROR);
	double trend = error * fit->drift > 0 ? fabs(fit->drift) - DRIFT_OF_NOISE : 0;

	GG_ASSERT(isfinite(error));
	fit_step(fit, &sample->load, error * clamp(LEAST_GAIN + 1.5 * trend, LEAST_GAIN, MOST_GAIN));
	fit->drift = (fit->drift + error) / 2;
}

void
fit_relearn(Fit *fit, const Sample *sample)
{
	fit_step(fit, &sample->load, error_of(fit, sample, MOST_ERROR) / 2);
}

/* Errors are clipped, so a stalled sample pulls no harder than a slightly slow one. */
void
fit_calibrate(Fit *fit, const Sample *samples, size_t count)
{
	for (int pass = 0; pass < CALIBRATION_PASSES; pass++)
		for (size_t i = 0; i < count; i++)
			fit_step(fit, &samples[i].load,
					 error_of(fit, &samples[i], MOST_CALIBRATION_ERROR) * 5 / (10 + pass));
	fit->drift = 0;
}
