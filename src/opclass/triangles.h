/* The family of triangles, for the table in families.c. */
#ifndef GG_OPCLASS_TRIANGLES_H
#define GG_OPCLASS_TRIANGLES_H

#include "opclass/families.h"

extern const FamilyMethods triangle_methods;

#endif
