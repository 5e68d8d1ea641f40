#include "postgres.h"

#include "catalog/pg_tablespace_d.h"
#include "common/hashfn.h"
#include "lib/ilist.h"
#include "miscadmin.h"
#include "storage/ipc.h"
#include "utils/memutils.h"

#include "columns/holder.h"
#include "engine/image.h"
#include "tree/cache.h"

#define IMAGE_ALIGNMENT 64

/* In the cache, an image follows its label.  The key has only a hash of the name. */
typedef struct Label
{
	Size image_bytes, name_bytes;
	char name[FLEXIBLE_ARRAY_MEMBER];
} Label;

struct ImageHolder
{
	MemoryContext memory;
	MemoryContextCallback end;
	dlist_node link;
	LongPin *pins;
	uint32 pin_count, pin_room;
	Size shared_bytes;
};

static dlist_head holders = DLIST_STATIC_INIT(holders);

static void
pins_release(ImageHolder *holder)
{
	while (holder->pin_count > 0)
		cache_let_go(&holder->pins[--holder->pin_count]);
}

static void
holder_end(void *argument)
{
	ImageHolder *holder = argument;

	pins_release(holder);
	dlist_delete(&holder->link);
}

static void
process_end(int code, Datum unused)
{
	dlist_iter place;

	dlist_foreach(place, &holders) pins_release(dlist_container(ImageHolder, link, place.cur));
}

ImageHolder *
holder_create(void)
{
	static bool watches_exit;
	MemoryContext memory =
		AllocSetContextCreate(CurrentMemoryContext, "gpugist images", ALLOCSET_SMALL_SIZES);
	ImageHolder *holder = MemoryContextAlloc(memory, sizeof(ImageHolder));

	if (!watches_exit)
		on_shmem_exit(process_end, 0);
	watches_exit = true;
	*holder = (ImageHolder){memory, {holder_end, holder}, .pin_room = 4};
	holder->pins = MemoryContextAlloc(memory, holder->pin_room * sizeof(LongPin));
	dlist_push_head(&holders, &holder->link);
	MemoryContextRegisterResetCallback(memory, &holder->end);
	return holder;
}

void
holder_free(ImageHolder *holder)
{
	MemoryContextDelete(holder->memory);
}

MemoryContext
holder_memory(const ImageHolder *holder)
{
	return holder->memory;
}

HolderBytes
holder_bytes(const ImageHolder *holder)
{
	return (HolderBytes){holder->shared_bytes, MemoryContextMemAllocated(holder->memory, true)};
}

/* No index and no prepared geometry has both this tablespace and a database. */
static PageKey
name_key(ImageName name)
{
	uint64 hash = hash_bytes_extended(name.data, (int) name.bytes, 0);

	return (PageKey){GLOBALTABLESPACE_OID, MyDatabaseId, .file = (uint32) hash,
					 .block = (uint32) (hash >> 32)};
}

static Size
label_bytes(Size name_bytes)
{
	return TYPEALIGN(IMAGE_ALIGNMENT, offsetof(Label, name) + name_bytes);
}

static uint32
ids_needed(Size bytes)
{
	return (uint32) (bytes / GG_PIECE_BYTES + 1);
}

/* Returns room for the next pin.  It is made first, so that no error can lose a pin. */
static LongPin *
pin_next(ImageHolder *holder)
{
	if (holder->pin_count == holder->pin_room)
	{
		holder->pins = repalloc(holder->pins, holder->pin_room * sizeof(LongPin[2]));
		holder->pin_room *= 2;
	}
	return &holder->pins[holder->pin_count];
}

static HeldImage
labelled_image(const Image *pin)
{
	const Label *label = (const Label *) cache_address(pin);

	return (HeldImage){(const char *) label + label_bytes(label->name_bytes), label->image_bytes,
					   pin->id, true};
}

/* Takes over the pin that was put at pin_next(). */
static HeldImage
pin_keep(ImageHolder *holder)
{
	const Image *pin = &holder->pins[holder->pin_count++].image;
	HeldImage image = labelled_image(pin);

	cache_spare(pin);
	holder->shared_bytes += image.bytes;
	return image;
}

static bool
name_pin(ImageName name, LongPin *pin)
{
	PageKey key = name_key(name);
	const Label *label;

	if (!cache_find_and_hold(&key, (PageVersion){name.version}, pin))
		return false;
	label = (const Label *) cache_address(&pin->image);
	if (label->name_bytes == name.bytes && memcmp(label->name, name.data, name.bytes) == 0)
		return true;
	cache_let_go(pin);
	return false;
}

bool
holder_find(ImageHolder *holder, ImageName name, HeldImage *image)
{
	if (name.bytes == 0 || !name_pin(name, pin_next(holder)))
		return false;
	*image = pin_keep(holder);
	return true;
}

/* Processes often make one image at the same time.  If they keep one copy, so do the devices. */
static bool
twin_pin(ImageName name, const void *data, Size bytes, LongPin *pin)
{
	HeldImage twin;

	if (!name_pin(name, pin))
		return false;
	twin = labelled_image(&pin->image);
	if (twin.bytes == bytes && memcmp(twin.data, data, bytes) == 0)
		return true;
	cache_let_go(pin);
	return false;
}

static bool
copy_pin(ImageName name, const void *data, Size bytes, LongPin *pin)
{
	Label *label =
		(Label *) cache_reserve(label_bytes(name.bytes) + bytes, ids_needed(bytes), &pin->image);
	PageKey key = name_key(name);

	if (label == NULL)
		return false;
	label->image_bytes = bytes;
	label->name_bytes = name.bytes;
	memcpy(label->name, name.data, name.bytes);
	cache_write((char *) label + label_bytes(name.bytes), data, bytes);
	cache_publish(&key, (PageVersion){name.version}, &pin->image);
	cache_hold(pin);
	return true;
}

HeldImage
holder_store(ImageHolder *holder, ImageName name, const void *data, Size bytes)
{
	LongPin *pin = pin_next(holder);
	char *copy;

	if (name.bytes > 0 && (twin_pin(name, data, bytes, pin) || copy_pin(name, data, bytes, pin)))
		return pin_keep(holder);
	copy = MemoryContextAllocHuge(holder->memory, bytes + IMAGE_ALIGNMENT);
	copy += TYPEALIGN(IMAGE_ALIGNMENT, copy) - (uintptr_t) copy;
	return (HeldImage){memcpy(copy, data, bytes), bytes, cache_new_ids(ids_needed(bytes)), false};
}
