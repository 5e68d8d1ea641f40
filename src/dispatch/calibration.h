/* The file in the data directory that keeps calibrated prices. */
#ifndef GG_CALIBRATION_H
#define GG_CALIBRATION_H

#include "scheduler/model.h"

#define CALIBRATION_FILE "gpugist.calibration"
#define HARDWARE_TEXT 256

typedef struct Calibration
{
	bool known;
	char hardware[HARDWARE_TEXT]; /* what it was measured on, driver included */
	Prices prices;
} Calibration;

/* Leaves every route unknown if there is no file, and logs why if the file cannot be used. */
extern void calibration_read(Calibration routes[ROUTES]);

/* Replaces the file, wholly or not at all. */
extern void calibration_write(const Calibration routes[ROUTES]);

#endif
