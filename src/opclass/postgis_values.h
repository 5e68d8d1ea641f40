/* Points, lines and polygons out of PostGIS's serialized geometry. */
#ifndef GG_POSTGIS_VALUES_H
#define GG_POSTGIS_VALUES_H

#include "opclass/predicates.h"

/* These are the functions of its ValueReader. */
extern void geometry_summarize(Datum value, ValueSummary *summary);
extern bool geometry_polygon(Datum value, Polygon *polygon, int32 *srid);
extern bool geometry_paths(Datum value, Geometry *geometry, Ring *one, int32 *srid);
extern Datum geometry_dummy(Datum shape, bool within);
extern bool key_fits_point(GgBox key, Datum geometry);
extern bool typmod_holds_points(int32 typmod, int32 *srid);

#endif
