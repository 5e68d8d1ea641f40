/* Points, lines and polygons out of PostGIS's serialized geometry and geography. */
#ifndef GG_POSTGIS_VALUES_H
#define GG_POSTGIS_VALUES_H

#include "opclass/predicates.h"

/* These are the functions of their ValueReaders. */
extern void geometry_summarize(Datum value, ValueSummary *summary);
extern bool geometry_polygon(Datum value, Polygon *polygon, int32 *srid);
extern bool geometry_paths(Datum value, Geometry *geometry, Ring *one, int32 *srid);
extern Outline geometry_outline(Datum value, GgBox *box, int32 *srid);
extern bool key_fits_point(GgBox key, Datum geometry);
extern int32 value_srid(Datum value);
extern bool typmod_holds_points(int32 typmod, int32 *srid);
extern void geography_summarize(Datum value, ValueSummary *summary);
extern bool geography_paths(Datum value, Geometry *geometry, Ring *one, int32 *srid);

/* So are these, of postgis_making.c. */
extern Datum geometry_dummy(Datum like, bool within);
extern Datum geography_dummy(Datum like, bool within);
extern Datum geometry_point_make(double x, double y, int32 srid);
extern Datum geometry_lines_make(const Edge *edges, uint32 count, int32 srid);
extern void geography_spheroid(Oid function, int32 srid, double *major, double *mean_radius);

#endif
