/*
 * The adapter for pg_trgm's gist_trgm_ops.  A leaf key is a byte of flags, followed by the text's
 * distinct trigrams, of three bytes each.
 */
#include "postgres.h"

#include "utils/guc.h"
#include "utils/guc_tables.h"

#include "opclass/opclass.h"
#include "opclass/shapes.h"

#define TRIGRAM_BYTES 3
#define FLAG_ARRAY 1

/* Several short signatures are faster than one long one, because the first rejects most keys. */
#define SIGNATURE_WORDS 4

enum
{
	SIMILAR = 1,
	DISTANCE,
	LIKE,
	ILIKE,
	WORD_SIMILAR = 7,
	WORD_DISTANCE,
	STRICT_WORD_SIMILAR,
	STRICT_WORD_DISTANCE,
	EQUAL
};

typedef struct Memo
{
	double threshold;
	bool of_union; /* similarity divides by the size of the union, not of the probe */
	int count;
	int unsure; /* a shared count that passes on a leaf but not on an inner page, or 0 */
	uint32 trigrams[FLEXIBLE_ARRAY_MEMBER]; /* in ascending order */
} Memo;

static const char *
setup(GgColumn *column)
{
	column->width = SIGNATURE_WORDS;
	column->hashes = GG_MOST_HASHES;
	return NULL;
}

static inline uint32
trigram_at(const char *bytes)
{
	return (uint32) (uint8) bytes[0] << 16 | (uint32) (uint8) bytes[1] << 8 | (uint8) bytes[2];
}

static bool
decode(const GgColumn *column, GgKey key, GgShape *set)
{
	uint8 flags;

	if (!key_take(&key, &flags, sizeof(flags)) || flags != FLAG_ARRAY ||
		key.size % TRIGRAM_BYTES != 0)
		return false;
	for (Size at = 0; at < key.size; at += TRIGRAM_BYTES)
		gpugist_set_add(column, set, trigram_at(key.data + at));
	return true;
}

/*
 * Returns a character as it appears in trigrams, with a blank for any separator.  Returns 0 if that
 * depends on the locale, or the character is special in a LIKE pattern.
 */
static inline uint8
plain_character(uint8 c)
{
	/* Some locales do not lower I to i. */
	if (IS_HIGHBIT_SET(c) || c == '%' || c == '_' || c == '\\' || c == 'I')
		return 0;
	c += c >= 'A' && c <= 'Z' ? 'a' - 'A' : 0;
	return (c >= 'a' && c <= 'z') || (c >= '0' && c <= '9') ? c : ' ';
}

/*
 * Extracts the trigrams that plain_character() can determine, and returns their number, which is at
 * most plain.size + 1.  Sets *whole if the text has no others.
 */
static int
plain_trigrams(GgKey plain, uint32 *trigrams, bool *whole)
{
	char last[TRIGRAM_BYTES] = {' ', ' ', ' '};
	int count = 0;

	*whole = true;
	for (Size i = 0; i <= plain.size; i++)
	{
		last[0] = (char) (last[2] == ' ' ? ' ' : last[1]);
		last[1] = last[2];
		last[2] = (char) (i > 0 && plain.data[i - 1] == '\\' ? 0
						  : i == plain.size                  ? ' '
															 : plain_character(plain.data[i]));
		*whole &= last[2] != 0;
		if (last[0] != 0 && last[1] != 0 && last[2] != 0 && (last[1] != ' ' || last[2] != ' '))
			trigrams[count++] = trigram_at(last);
	}
	return count;
}

/*
 * Adds a text's trigrams to the probe, and returns its memo.  Returns NULL for a text with no
 * trigrams, whose matches in the stock scan depend on which inner keys are all ones.
 */
static Memo *
text_add(const GgColumn *column, Datum operand, GgShape *probe)
{
	GgKey key = varlena_key(operand);
	Memo *memo = palloc(sizeof(Memo) + (key.size + 1) * sizeof(uint32));
	bool whole;
	int count = plain_trigrams(key, memo->trigrams, &whole);

	if (!whole)
	{
		key = key_of_value(column, operand);
		count = (int) (key.size / TRIGRAM_BYTES);
		memo = repalloc(memo, sizeof(Memo) + count * sizeof(uint32));
		for (int i = 0; i < count; i++)
			memo->trigrams[i] = trigram_at(key.data + 1 + (Size) i * TRIGRAM_BYTES);
	}
	memo->count = set_add_all(column, probe, memo->trigrams, count);
	memo->of_union = true;
	probe->memo = memo;
	probe->memo_size = sizeof(Memo) + memo->count * sizeof(uint32);
	return count > 0 ? memo : NULL;
}

static int
trigrams_shared(const Memo *memo, GgKey key)
{
	int shared = 0;

	for (Size at = 1; at + TRIGRAM_BYTES <= key.size; at += TRIGRAM_BYTES)
	{
		uint32 trigram = trigram_at(key.data + at);
		const uint32 *low = memo->trigrams;

		for (int span = memo->count; span > 1; span -= span / 2)
			low += low[span / 2] <= trigram ? span / 2 : 0;
		shared += *low == trigram;
	}
	return shared;
}

/* This computes in float4, as pg_trgm does. */
static float
similarity(const Memo *memo, GgKey key)
{
	int size = (int) (key.size / TRIGRAM_BYTES), shared = trigrams_shared(memo, key);

	return (float) shared / (float) (memo->count + (memo->of_union ? size - shared : 0));
}

static bool
is_similar(const void *memo, GgKey key)
{
	return similarity(memo, key) >= ((const Memo *) memo)->threshold;
}

/*
 * Is the key so near the threshold that the pages above it decide whether the stock scan finds it?
 */
static bool
key_is_unsure(const GgColumn *column, GgKey key, const void *memo)
{
	const Memo *known = memo;

	return known != NULL && known->unsure > 0 && trigrams_shared(known, key) == known->unsure &&
		   is_similar(memo, key);
}

static double
distance(const void *memo, GgKey key)
{
	return 1.0 - similarity(memo, key);
}

/* Returns the setting's own variable, because its text form is rounded. */
static const double *
threshold_find(const char *name)
{
	const struct config_generic *setting = setting_find(name);

	return setting != NULL && setting->vartype == PGC_REAL
			   ? ((const struct config_real *) setting)->variable
			   : NULL;
}

/*
 * pg_trgm divides in float8 on inner pages, and in float4 on leaves.  From PostgreSQL 16 on, the
 * default thresholds are float4 values, at which the two disagree for common lengths.  Memo.unsure
 * records the count at which they do.
 */
static bool
threshold_probe(const GgColumn *column, Datum operand, GgShape *probe, const double **threshold,
				const char *setting, bool of_union)
{
	Memo *memo = text_add(column, operand, probe);
	double share, nearest;

	if (*threshold == NULL)
		*threshold = threshold_find(setting);
	if (memo == NULL || *threshold == NULL)
		return false;
	memo->threshold = **threshold;
	memo->of_union = of_union;
	share = of_union ? memo->threshold / (1 + memo->threshold) : memo->threshold;
	probe->least = (float) (share * memo->count);
	probe->least_per_size = of_union ? (float) share : 0;
	nearest = rint(memo->threshold * memo->count);
	memo->unsure = nearest / memo->count < memo->threshold &&
						   (float) nearest / (float) memo->count >= memo->threshold
					   ? (int) nearest
					   : 0;
	probe->flags |= memo->unsure > 0 ? GG_SHAPE_NEEDS_MEMO : 0;
	return true;
}

#define THRESHOLD_PROBE(name, setting, of_union)                                                   \
	static bool name(const GgColumn *column, Datum operand, GgShape *probe)                        \
	{                                                                                              \
		static const double *threshold;                                                            \
		return threshold_probe(column, operand, probe, &threshold, setting, of_union);             \
	}

THRESHOLD_PROBE(similar_probe, "pg_trgm.similarity_threshold", true)
THRESHOLD_PROBE(word_probe, "pg_trgm.word_similarity_threshold", false)
THRESHOLD_PROBE(strict_word_probe, "pg_trgm.strict_word_similarity_threshold", false)

static bool
whole_probe(const GgColumn *column, Datum operand, GgShape *probe)
{
	bool any = text_add(column, operand, probe) != NULL;

	probe->least = (float) probe->size;
	return any;
}

/*
 * The probe has only the pattern's plain ASCII trigrams.  The consistent function tests the rest.
 */
static bool
pattern_probe(const GgColumn *column, Datum operand, GgShape *probe)
{
	GgKey pattern = varlena_key(operand);
	uint32 *trigrams = palloc((pattern.size + 1) * sizeof(uint32));
	bool whole;

	probe->least =
		(float) set_add_all(column, probe, trigrams, plain_trigrams(pattern, trigrams, &whole));
	return probe->size > 0;
}

static const GgOperator operators[] = {
	{SIMILAR, .probe = similar_probe, .declines = key_is_unsure, .test = is_similar},
	{WORD_SIMILAR, .recheck = true, .probe = word_probe, .declines = key_is_unsure,
	 .test = is_similar},
	{STRICT_WORD_SIMILAR, .recheck = true, .probe = strict_word_probe, .declines = key_is_unsure,
	 .test = is_similar},
	{LIKE, .recheck = true, .probe = pattern_probe},
	{ILIKE, .recheck = true, .probe = pattern_probe},
	{EQUAL, .recheck = true, .probe = whole_probe},
	{0},
};

static const GgOperator distances[] = {
	{DISTANCE, .metric = GG_JACCARD, .probe = whole_probe, .measure = distance},
	{WORD_DISTANCE, .recheck = true, .metric = GG_LACKING, .probe = whole_probe},
	{STRICT_WORD_DISTANCE, .recheck = true, .metric = GG_LACKING, .probe = whole_probe},
	{0},
};

const GgOpclass trigram_ops[] = {
	{"gist_trgm_ops", "gtrgm_consistent", NULL, "pg_trgm", "1.", GG_SETS, -1, setup, decode,
	 operators, distances},
	{NULL},
};
