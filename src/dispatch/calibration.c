/* The file's format is described in docs/scheduler.md. */
#include "postgres.h"

#include <unistd.h>

#include "miscadmin.h"
#include "port/pg_crc32c.h"
#include "storage/fd.h"

#include "dispatch/calibration.h"

#define MAGIC "gpugist"
#define FORMAT_VERSION 1
#define FORMAT_ROUTES 34
#define FORMAT_TERMS 7

StaticAssertDecl(ROUTES == FORMAT_ROUTES && TERMS == FORMAT_TERMS,
				 "the file needs a new version, and a migration");

/* An empty hardware text marks a route that was not calibrated. */
typedef struct Record
{
	char hardware[HARDWARE_TEXT];
	double search[FORMAT_TERMS], host[FORMAT_TERMS];
} Record;

typedef struct Contents
{
	char magic[8];
	uint32 version;
	pg_crc32c checksum; /* of the records */
	Record records[FORMAT_ROUTES];
} Contents;

static pg_crc32c
checksum_of(const Contents *contents)
{
	pg_crc32c checksum;

	INIT_CRC32C(checksum);
	COMP_CRC32C(checksum, contents->records, sizeof(contents->records));
	FIN_CRC32C(checksum);
	return checksum;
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
	if (contents->version != FORMAT_VERSION || bytes != sizeof(*contents) ||
		!EQ_CRC32C(contents->checksum, checksum_of(contents)))
		return "it is damaged";
	return NULL;
}

void
calibration_read(Calibration routes[ROUTES])
{
	FILE *file = AllocateFile(CALIBRATION_FILE, PG_BINARY_R);
	Contents contents;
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
		memcpy(routes[route].prices.search.seconds_per, record->search, sizeof(record->search));
		memcpy(routes[route].prices.host.seconds_per, record->host, sizeof(record->host));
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
			memcpy(record->search, routes[route].prices.search.seconds_per, sizeof(record->search));
			memcpy(record->host, routes[route].prices.host.seconds_per, sizeof(record->host));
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
