#include "postgres.h"

#include "nodes/pg_list.h"
#include "utils/varlena.h"

#include "device/names.h"

const char *const backend_names[BACKENDS] = {"cuda", "opencl"};

const char *
device_name(int device)
{
	static char names[MOST_DEVICES][16];

	if (names[device][0] == '\0')
		snprintf(names[device], sizeof(names[device]), "%s:%d",
				 backend_names[device / BACKEND_MOST_DEVICES], device % BACKEND_MOST_DEVICES);
	return names[device];
}

int
device_number(const char *name)
{
	for (int device = 0; device < MOST_DEVICES; device++)
		if (pg_strcasecmp(name, device_name(device)) == 0)
			return device;
	return -1;
}

static bool
item_parse(const char *item, DeviceList *list)
{
	static const char *const words[] = {"auto", "cpu", "gpu", "none"};
	bool bars = item[0] == '-';
	int device = device_number(item + bars);

	for (size_t i = 0; i < lengthof(words); i++)
		if (pg_strcasecmp(item, words[i]) == 0)
		{
			list->words |= 1 << i;
			return true;
		}
	if (device >= 0)
		*(bars ? &list->barred : &list->named) |= DEVICE_BIT(device);
	return device >= 0;
}

const char *
device_list_parse(const char *text, DeviceList *list)
{
	List *items;
	ListCell *cell;

	*list = (DeviceList){0};
	if (!SplitGUCList(pstrdup(text), ',', &items) || items == NIL)
		return text;
	foreach(cell, items)
		if (!item_parse(lfirst(cell), list))
			return lfirst(cell);
	return NULL;
}
