/*
 * The adapter for the built-in inet_ops.  A network is the interval of its addresses.  IPv4
 * addresses are mapped exactly.  IPv6 addresses rank above them, by their first 62 bits.
 */
#include "postgres.h"

#include <sys/socket.h>

#include "port/pg_bswap.h"
#include "utils/inet.h"

#include "opclass/opclass.h"
#include "opclass/shapes.h"

#define IPV4_BITS 32
#define IPV6_BITS 128

typedef struct KeyHead
{
	uint8 family; /* 0 in an inner key that covers both IPv4 and IPv6 */
	uint8 shortest_mask, common_bits;
} KeyHead;

static void
network_shape(uint8 family, const unsigned char *address, unsigned prefix, GgShape *shape)
{
	uint64 first = 0;
	uint64 rest = prefix >= 64 ? 0 : PG_UINT64_MAX >> prefix;
	bool short_form = family == PGSQL_AF_INET;
	unsigned shift = short_form ? IPV4_BITS : 2;
	int64 base = short_form ? 0 : INT64CONST(1) << IPV4_BITS;

	memcpy(&first, address, short_form ? sizeof(uint32) : sizeof(uint64));
	first = pg_ntoh64(first);
	shape->low = base + (int64) ((first & ~rest) >> shift);
	shape->high = base + (int64) ((first | rest) >> shift);
	shape->flags = short_form ? 0 : GG_SHAPE_INEXACT;
}

static bool
decode(const GgColumn *column, GgKey key, GgShape *shape)
{
	KeyHead head;
	unsigned bits;

	if (!key_take(&key, &head, sizeof(head)))
		return false;
	shape->low = 0;
	shape->high = PG_INT64_MAX;
	if (head.family == 0)
		return !key.leaf;
	bits = head.family == PGSQL_AF_INET ? IPV4_BITS : IPV6_BITS;
	if ((head.family != PGSQL_AF_INET && head.family != PGSQL_AF_INET6) ||
		key.size != bits / BITS_PER_BYTE || head.shortest_mask > bits)
		return false;
	network_shape(head.family, (const unsigned char *) key.data,
				  Min(head.shortest_mask, head.common_bits), shape);
	return true;
}

static bool
network_probe(const GgColumn *column, Datum operand, GgShape *probe)
{
	inet *network = DatumGetInetPP(operand);

	network_shape(ip_family(network), ip_addr(network), ip_bits(network), probe);
	return true;
}

static const GgOperator operators[] = {
	{RTOverlapStrategyNumber, GG_OVERLAPS, GG_EXACT, .probe = network_probe},
	{RTSubEqualStrategyNumber, GG_WITHIN, GG_EXACT, .probe = network_probe},
	{RTSuperEqualStrategyNumber, GG_CONTAINS, GG_EXACT, .probe = network_probe},
	{RTSubStrategyNumber, GG_WITHIN, .probe = network_probe},
	{RTSuperStrategyNumber, GG_CONTAINS, .probe = network_probe},
	{RTEqualStrategyNumber, GG_SAME, .probe = network_probe},
	{0},
};

const GgOpclass inet_ops[] = {
	{"inet_ops", "inet_gist_consistent", .family = GG_INTERVALS, .key_size = -1, .decode = decode,
	 .operators = operators},
	{NULL},
};
