/* Telling what a function is from its C symbol and its owner; anyone can choose a name. */
#ifndef GG_FUNCTION_H
#define GG_FUNCTION_H

typedef struct FunctionOrigin
{
	Oid function;
	NameData symbol;    /* empty unless it is written in C */
	NameData extension; /* empty if it belongs to none */
	NameData version;
	bool built_in;
} FunctionOrigin;

/* In this database. */
extern bool gpugist_is_installed(void);

extern FunctionOrigin function_origin(Oid function);

/* A NULL extension asks for a built-in function. */
extern bool function_is(const FunctionOrigin *origin, const char *extension, const char *symbol);

#endif
