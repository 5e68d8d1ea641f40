#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/array.h"

#include "opclass/ltree_values.h"

/* The modifiers of a label, and of a pattern's level. */
#define MATCHES_PREFIX 0x01
#define IGNORES_CASE 0x02
#define MATCHES_WORDS 0x04
#define IS_NEGATED 0x10
#define HAS_COUNT 0x20

/* Signatures say nothing of a label with one of these. */
#define NOT_WHOLE (MATCHES_PREFIX | MATCHES_WORDS | IS_NEGATED)

typedef struct PatternHead
{
	int32 header;
	uint16 level_count, plain_count, flags;
} PatternHead;

/* Its alternatives follow it.  A star has none. */
typedef struct Level
{
	uint16 size, flags, alternatives, fewest, most;
} Level;

typedef struct Alternative
{
	uint32 checksum;
	uint16 length;
	uint8 flags;
	char label[FLEXIBLE_ARRAY_MEMBER];
} Alternative;

/* An operator's right operand is the item just after it.  The labels follow the last item. */
typedef struct QueryItem
{
	int16 type;
	int16 left;   /* the offset, in items, of its left operand */
	uint32 value; /* an operator's character, or a label's checksum */
	uint8 flags, length;
	uint16 offset;
} QueryItem;

typedef struct QueryHead
{
	int32 header, count;
	QueryItem items[FLEXIBLE_ARRAY_MEMBER];
} QueryHead;

#define ITEM_LABEL 2

bool
path_open(GgKey path, LabelReader *labels)
{
	uint16 count;

	labels->rest = path;
	if (!key_take(&labels->rest, &count, sizeof(count)))
		return false;
	labels->count = count;
	return key_skip(&labels->rest, MAXALIGN(VARHDRSZ + sizeof(count)) - VARHDRSZ - sizeof(count));
}

bool
path_take(GgKey *key, LabelReader *labels)
{
	varattrib_4b head;
	GgKey path;

	if (!key_take(key, &head, VARHDRSZ) || !VARATT_IS_4B_U(&head) || VARSIZE(&head) < VARHDRSZ)
		return false;
	path = (GgKey){key->data, VARSIZE(&head) - VARHDRSZ};
	return key_skip(key, path.size) && path_open(path, labels);
}

/*
 * ltree looks for an optional label in its signatures as for any other.  It also folds case in one
 * way for them, and in another when it matches.
 */
static void
level_read(const Level *level, bool is_in_prefix, Needs *needs)
{
	const char *next = (const char *) level + MAXALIGN(sizeof(Level));
	bool is_optional = (level->flags & HAS_COUNT) && level->fewest == 0;

	if (level->alternatives == 0 || (level->flags & NOT_WHOLE))
		return;
	needs->depends_on_tree |= is_optional || (level->flags & IGNORES_CASE);
	needs->prefix += is_in_prefix && level->alternatives == 1 && level->flags == 0;
	needs->last = needs->count;
	needs->least++;
	for (int i = 0; i < level->alternatives; i++)
	{
		const Alternative *own = (const Alternative *) next;

		needs->terms[needs->count++] = (Term){{own->label, own->length}, own->checksum};
		next += MAXALIGN(offsetof(Alternative, label)) + MAXALIGN(own->length);
	}
}

bool
pattern_read(Datum pattern, Needs *needs)
{
	const PatternHead *head = (const PatternHead *) PG_DETOAST_DATUM(pattern);
	const char *next = (const char *) head + MAXALIGN(sizeof(PatternHead));
	bool depth_varies = false;

	if (head->level_count > MOST_QUERY_ITEMS)
		return false;
	*needs = (Needs){palloc(VARSIZE(head) / sizeof(Alternative) * sizeof(Term))};
	for (int i = 0; i < head->level_count; i++)
	{
		const Level *level = (const Level *) next;
		bool is_counted = level->alternatives == 0 || (level->flags & HAS_COUNT);

		level_read(level, needs->prefix == i, needs);
		depth_varies |= is_counted && level->fewest != level->most;
		needs->depth += is_counted ? level->fewest : 1;
		next += MAXALIGN(level->size);
	}
	needs->depth = depth_varies ? -1 : needs->depth;
	return true;
}

int
patterns_read(Datum array, Needs **needs)
{
	ArrayType *flat = DatumGetArrayTypeP(array);
	Datum *patterns;
	int count;

	if (ARR_NDIM(flat) != 1 || array_contains_nulls(flat) || ARR_DIMS(flat)[0] > MOST_QUERY_ITEMS)
		return 0;
	deconstruct_array(flat, ARR_ELEMTYPE(flat), -1, false, TYPALIGN_INT, &patterns, NULL, &count);
	*needs = palloc(count * sizeof(Needs));
	for (int i = 0; i < count; i++)
		if (!pattern_read(patterns[i], &(*needs)[i]))
			return 0;
	return count;
}

/* Adds the terms of an item, and returns how many of them a path needs. */
static int
item_read(const QueryItem *item, const char *labels, Needs *needs)
{
	int left, right;

	if (item->type == ITEM_LABEL ? (item->flags & NOT_WHOLE) != 0 : item->value == '!')
		return 0;
	if (item->type == ITEM_LABEL)
	{
		needs->depends_on_tree |= (item->flags & IGNORES_CASE) != 0;
		needs->terms[needs->count++] = (Term){{labels + item->offset, item->length}, item->value};
		return 1;
	}
	left = item_read(item + item->left, labels, needs);
	right = item_read(item + 1, labels, needs);
	return item->value == '&' ? left + right : Min(left, right);
}

bool
query_read(Datum query, Needs *needs)
{
	const QueryHead *head = (const QueryHead *) PG_DETOAST_DATUM(query);

	if (head->count <= 0 || head->count > MOST_QUERY_ITEMS)
		return false;
	*needs = (Needs){palloc(head->count * sizeof(Term)), .depth = -1};
	needs->least = item_read(head->items, (const char *) (head->items + head->count), needs);
	return true;
}
