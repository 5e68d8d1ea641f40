#include "postgres.h"

#include "port/pg_bitutils.h"

#include "refine/cases.h"

/* Returns the mask of the cases in which a fact is true. */
static uint64
when(uint32 fact)
{
	return cases_with(fact);
}

static Cases
cases_exactly(uint64 passes)
{
	return (Cases){passes, ~passes};
}

/* Only an area's boundary is the same as its rings, so only there does GG_CONTACT tell enough. */
static Cases
contains_properly(uint32 container, uint64 other_out)
{
	return container == GG_AREAS ? cases_exactly(~other_out & ~when(GG_CONTACT))
								 : (Cases){0, other_out};
}

static uint64
crosses(uint32 first, uint32 second)
{
	if (first != second)
		return when(GG_INTERIORS_MEET) & when(first < second ? GG_FIRST_OUT : GG_SECOND_OUT);
	return first == GG_LINES ? when(GG_INTERIORS_MEET) & ~when(GG_SHARE_EDGE) : 0;
}

static uint64
overlaps(uint32 first, uint32 second)
{
	uint64 common = when(first == GG_LINES ? GG_SHARE_EDGE : GG_INTERIORS_MEET);

	return first == second ? common & when(GG_FIRST_OUT) & when(GG_SECOND_OUT) : 0;
}

static Cases
predicate_cases(Predicate predicate, uint32 first, uint32 second)
{
	uint64 first_out = when(GG_FIRST_OUT), second_out = when(GG_SECOND_OUT);

	switch (predicate)
	{
		case PREDICATE_INTERSECTS:
		case PREDICATE_DWITHIN:
			return cases_exactly(when(GG_MEET));
		case PREDICATE_CONTAINS:
			return cases_exactly(~second_out & when(GG_INTERIORS_MEET));
		case PREDICATE_WITHIN:
			return cases_exactly(~first_out & when(GG_INTERIORS_MEET));
		case PREDICATE_COVERS:
			return cases_exactly(~second_out);
		case PREDICATE_COVERED_BY:
			return cases_exactly(~first_out);
		case PREDICATE_CONTAINS_PROPERLY:
			return contains_properly(first, second_out);
		case PREDICATE_WITHIN_PROPERLY:
			return contains_properly(second, first_out);
		case PREDICATE_TOUCHES:
			return cases_exactly(when(GG_MEET) & ~when(GG_INTERIORS_MEET));
		case PREDICATE_CROSSES:
			return cases_exactly(crosses(first, second));
		case PREDICATE_OVERLAPS:
			return cases_exactly(overlaps(first, second));
		case PREDICATE_EQUALS:
			return cases_exactly(~first_out & ~second_out);
		case PREDICATES:
			break;
	}
	pg_unreachable();
}

/* Returns the cases that are in the mask whatever further facts are true. */
static uint64
settled(uint64 cases)
{
	for (uint32 fact = 1; fact < GG_FACT_SETS; fact *= 2)
		cases &= when(fact) | cases >> fact;
	return cases;
}

/*
 * A test that is in doubt still rejects a pair if it would fail either way.  But in doubt two SQL
 * functions may contradict each other, so it must fail one and the same condition either way, as
 * the cases in `by_one` do.  Takes the largest of the other such cases out of `fails`, which
 * unsettles those below them.  Unless two lines share an edge, no pair has those largest cases.
 */
static uint64
fails_unsettle(uint64 fails, uint64 by_one)
{
	uint64 unsound;

	while ((unsound = settled(fails) & ~by_one) != 0)
		fails &= ~(UINT64CONST(1) << pg_leftmost_one_pos64(unsound));
	return fails;
}

Cases
cases_of(int required, int forbidden, uint32 first, uint32 second)
{
	Cases all = {~UINT64CONST(0), 0};
	uint64 by_one = 0;

	for (Predicate predicate = 0; predicate < PREDICATES; predicate++)
	{
		Cases own;

		if (!((required | forbidden) & PREDICATE_BIT(predicate)))
			continue;
		own = predicate_cases(predicate, first, second);
		if (required & PREDICATE_BIT(predicate))
		{
			all = (Cases){all.passes & own.passes, all.fails | own.fails};
			by_one |= settled(own.fails);
		}
		if (forbidden & PREDICATE_BIT(predicate))
		{
			all = (Cases){all.passes & own.fails, all.fails | own.passes};
			by_one |= settled(own.passes);
		}
	}
	all.fails = fails_unsettle(all.fails, by_one);
	return all;
}
