/* Reads and writes the file in the data directory that keeps each route's calibrated prices. */
#ifndef GG_CALIBRATION_H
#define GG_CALIBRATION_H

#include "scheduler/model.h"

#define CALIBRATION_FILE "gpugist.calibration"
#define HARDWARE_TEXT 256

typedef struct Calibration
{
	bool known;
	bool knows_joins;             /* a file of the first format has no prices of fused joins */
	char hardware[HARDWARE_TEXT]; /* the hardware and driver that it was measured on */
	Prices prices, join_prices;
} Calibration;

/*
 * Fills `routes` from the file.  If the file is missing or unusable, no route is `known`; the
 * reason for an unusable one is logged.
 */
extern void calibration_read(Calibration routes[ROUTES]);

/* Replaces the file atomically and durably, or raises an error. */
extern void calibration_write(const Calibration routes[ROUTES]);

#endif
