/* The file's format is described in docs/scheduler.md. */
#include "postgres.h"

#include <unistd.h>

#include "miscadmin.h"
#include "port/pg_crc32c.h"
#include "storage/fd.h"

#include "dispatch/calibration.h"

#define MAGIC "gpugist"
#define FORMAT_VERSION 2
#define FORMAT_ROUTES 34
#define FORMAT_TERMS 7

StaticAssertDecl(ROUTES == FORMAT_ROUTES && TERMS == FORMAT_TERMS,
				 "the file needs a new version, and a migration");

typedef struct StoredPrices
{
	double search[FORMAT_TERMS], host[FORMAT_TERMS];
} StoredPrices;

/* An empty hardware text marks a route that was not calibrated. */
typedef struct Record
{
	char hardware[HARDWARE_TEXT];
	StoredPrices prices;
} Record;

typedef struct Contents
{
	char magic[8];
	uint32 version;
	pg_crc32c checksum; /* of all that follows */
	Record records[FORMAT_ROUTES];

	/* Version 1 ends before these.  They are all zero where they were not measured. */
	StoredPrices joins[FORMAT_ROUTES];
} Contents;

static size_t
contents_bytes(const Contents *contents)
{
	return contents->version == 1 ? offsetof(Contents, joins) : sizeof(Contents);
}

static pg_crc32c
checksum_of(const Contents *contents)
{
	pg_crc32c checksum;

	INIT_CRC32C(checksum);
	COMP_CRC32C(checksum, (const char *) contents + offsetof(Contents, records),
				contents_bytes(contents) - offsetof(Contents, records));
	FIN_CRC32C(checksum);
	return checksum;
}

/* Returns whether any price is set. */
static bool
prices_load(Prices *prices, const StoredPrices *stored)
{
	bool any = false;

	memcpy(prices->search.seconds_per, stored->search, sizeof(stored->search));
	memcpy(prices->host.seconds_per, stored->host, sizeof(stored->host));
	for (int term = 0; term < FORMAT_TERMS; term++)
		any |= stored->search[term] != 0;
	return any;
}

static void
prices_store(StoredPrices *stored, const Prices *prices)
{
	memcpy(stored->search, prices->search.seconds_per, sizeof(stored->search));
	memcpy(stored->host, prices->host.seconds_per, sizeof(stored->host));
}

/* Returns NULL, or why the file cannot be used. */
static const char *
contents_read(FILE *file, Contents *contents)
{
	size_t bytes = fread(contents, 1, sizeof(*contents), file);

	if (bytes < offsetof(Contents, checksum) ||
		memcmp(contents->magic, MAGIC, sizeof(contents->magic)) != 0)
		return "it is not a calibration file";
	if (contents->version > FORMAT_VERSION)
		return "it is from a newer version of gpugist";
	if (contents->version == 0 || bytes != contents_bytes(contents) ||
		!EQ_CRC32C(contents->checksum, checksum_of(contents)))
		return "it is damaged";
	return NULL;
}

void
calibration_read(Calibration routes[ROUTES])
{
	FILE *file = AllocateFile(CALIBRATION_FILE, PG_BINARY_R);
	Contents contents = {0};
	const char *flaw;

	memset(routes, 0, ROUTES * sizeof(Calibration));
	if (file == NULL)
	{
		if (errno != ENOENT)
			ereport(LOG, errcode_for_file_access(),
					errmsg("gpugist ignores \"%s\": %m", CALIBRATION_FILE));
		return;
	}
	flaw = contents_read(file, &contents);
	FreeFile(file);
	if (flaw != NULL)
	{
		ereport(LOG, errmsg("gpugist ignores \"%s\": %s", CALIBRATION_FILE, flaw),
				errhint("Run gpugist.calibrate()."));
		return;
	}
	for (int route = 0; route < ROUTES; route++)
	{
		const Record *record = &contents.records[route];

		routes[route].known = record->hardware[0] != '\0';
		memcpy(routes[route].hardware, record->hardware, HARDWARE_TEXT - 1);
		prices_load(&routes[route].prices, &record->prices);
		routes[route].knows_joins = prices_load(&routes[route].join_prices, &contents.joins[route]);
	}
}

static bool
contents_write(const char *path, const Contents *contents)
{
	FILE *file = AllocateFile(path, PG_BINARY_W);
	bool written;

	if (file == NULL)
		return false;
	written = fwrite(contents, sizeof(*contents), 1, file) == 1;
	return FreeFile(file) == 0 && written;
}

void
calibration_write(const Calibration routes[ROUTES])
{
	char *draft = psprintf("%s.%d.tmp", CALIBRATION_FILE, MyProcPid);
	Contents contents = {MAGIC, FORMAT_VERSION};

	for (int route = 0; route < ROUTES; route++)
		if (routes[route].known)
		{
			Record *record = &contents.records[route];

			strlcpy(record->hardware, routes[route].hardware, HARDWARE_TEXT);
			prices_store(&record->prices, &routes[route].prices);
			if (routes[route].knows_joins)
				prices_store(&contents.joins[route], &routes[route].join_prices);
		}
	contents.checksum = checksum_of(&contents);

	if (!contents_write(draft, &contents))
	{
		int cause = errno;

		unlink(draft);
		errno = cause;
		ereport(ERROR, errcode_for_file_access(), errmsg("could not write file \"%s\": %m", draft));
	}
	durable_rename(draft, CALIBRATION_FILE, ERROR);
}
