/* Device names such as cuda:0, and the settings that list them. */
#ifndef GG_NAMES_H
#define GG_NAMES_H

#include "backend.h"

/* A device's number is its back end's times BACKEND_MOST_DEVICES, plus its ordinal. */
#define BACKENDS 2
#define MOST_DEVICES (BACKENDS * BACKEND_MOST_DEVICES)

typedef uint32 DeviceSet;

#define DEVICE_BIT(device) ((DeviceSet) 1 << (device))

typedef enum DeviceWord
{
	WORD_AUTO = 1,
	WORD_CPU = 2,
	WORD_GPU = 4,
	WORD_NONE = 8
} DeviceWord;

typedef struct DeviceList
{
	int words; /* DeviceWords */
	DeviceSet named, barred;
} DeviceList;

extern const char *const backend_names[BACKENDS];

/* Returns the name of a device by its number. */
extern const char *device_name(int device);

/* Returns the number of the device with this name, or -1 if it is no device's name. */
extern int device_number(const char *name);

/*
 * Parses a comma-separated list of words, names and -names.  Returns the first item that is none of
 * these, or NULL on success.
 */
extern const char *device_list_parse(const char *text, DeviceList *list);

#endif
