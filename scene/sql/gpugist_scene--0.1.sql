\echo Use "CREATE EXTENSION gpugist_scene" to load this file. \quit

CREATE TYPE triangle;
CREATE FUNCTION scene_triangle_in(cstring)
	RETURNS triangle AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
CREATE FUNCTION scene_triangle_out(triangle)
	RETURNS cstring AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
CREATE FUNCTION scene_triangle_recv(internal)
	RETURNS triangle AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
CREATE FUNCTION scene_triangle_send(triangle)
	RETURNS bytea AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
CREATE TYPE triangle (INTERNALLENGTH = 40, ALIGNMENT = int4, INPUT = scene_triangle_in, OUTPUT = scene_triangle_out,
	RECEIVE = scene_triangle_recv, SEND = scene_triangle_send);
CREATE FUNCTION coordinates(triangle)
	RETURNS float4[] AS 'MODULE_PATHNAME', 'scene_triangle_coordinates' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;

CREATE TYPE ray;
CREATE FUNCTION scene_ray_in(cstring)
	RETURNS ray AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
CREATE FUNCTION scene_ray_out(ray)
	RETURNS cstring AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
CREATE FUNCTION scene_ray_recv(internal)
	RETURNS ray AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
CREATE FUNCTION scene_ray_send(ray)
	RETURNS bytea AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
CREATE TYPE ray (INTERNALLENGTH = 32, ALIGNMENT = int4, INPUT = scene_ray_in, OUTPUT = scene_ray_out,
	RECEIVE = scene_ray_recv, SEND = scene_ray_send);
CREATE FUNCTION coordinates(ray)
	RETURNS float4[] AS 'MODULE_PATHNAME', 'scene_ray_coordinates' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;

CREATE TYPE box3;
CREATE FUNCTION scene_box3_in(cstring)
	RETURNS box3 AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
CREATE FUNCTION scene_box3_out(box3)
	RETURNS cstring AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
CREATE FUNCTION scene_box3_recv(internal)
	RETURNS box3 AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
CREATE FUNCTION scene_box3_send(box3)
	RETURNS bytea AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
CREATE TYPE box3 (INTERNALLENGTH = 28, ALIGNMENT = int4, INPUT = scene_box3_in, OUTPUT = scene_box3_out,
	RECEIVE = scene_box3_recv, SEND = scene_box3_send);
CREATE FUNCTION coordinates(box3)
	RETURNS float4[] AS 'MODULE_PATHNAME', 'scene_box3_coordinates' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;

CREATE TYPE frustum;
CREATE FUNCTION scene_frustum_in(cstring)
	RETURNS frustum AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
CREATE FUNCTION scene_frustum_out(frustum)
	RETURNS cstring AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
CREATE FUNCTION scene_frustum_recv(internal)
	RETURNS frustum AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
CREATE FUNCTION scene_frustum_send(frustum)
	RETURNS bytea AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
CREATE TYPE frustum (INTERNALLENGTH = 100, ALIGNMENT = int4, INPUT = scene_frustum_in, OUTPUT = scene_frustum_out,
	RECEIVE = scene_frustum_recv, SEND = scene_frustum_send);
CREATE FUNCTION coordinates(frustum)
	RETURNS float4[] AS 'MODULE_PATHNAME', 'scene_frustum_coordinates' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;

CREATE TYPE camera;
CREATE FUNCTION scene_camera_in(cstring)
	RETURNS camera AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
CREATE FUNCTION scene_camera_out(camera)
	RETURNS cstring AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
CREATE FUNCTION scene_camera_recv(internal)
	RETURNS camera AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
CREATE FUNCTION scene_camera_send(camera)
	RETURNS bytea AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
CREATE TYPE camera (INTERNALLENGTH = 52, ALIGNMENT = int4, INPUT = scene_camera_in, OUTPUT = scene_camera_out,
	RECEIVE = scene_camera_recv, SEND = scene_camera_send);
CREATE FUNCTION coordinates(camera)
	RETURNS float4[] AS 'MODULE_PATHNAME', 'scene_camera_coordinates' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;

-- Constructors
CREATE FUNCTION triangle(x1 float8, y1 float8, z1 float8, x2 float8, y2 float8, z2 float8,
		x3 float8, y3 float8, z3 float8)
	RETURNS triangle AS 'MODULE_PATHNAME', 'scene_triangle' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
CREATE FUNCTION ray(x float8, y float8, z float8, dx float8, dy float8, dz float8, length float8 DEFAULT 'Infinity')
	RETURNS ray AS 'MODULE_PATHNAME', 'scene_ray' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
CREATE FUNCTION box3(x1 float8, y1 float8, z1 float8, x2 float8, y2 float8, z2 float8)
	RETURNS box3 AS 'MODULE_PATHNAME', 'scene_box3' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
CREATE FUNCTION box3(triangle)
	RETURNS box3 AS 'MODULE_PATHNAME', 'scene_triangle_box3' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
CREATE FUNCTION frustum(planes float8[])
	RETURNS frustum AS 'MODULE_PATHNAME', 'scene_frustum' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
CREATE FUNCTION camera(eye float8[], target float8[], up float8[] DEFAULT '{0,1,0}',
		field_of_view float8 DEFAULT 45, aspect float8 DEFAULT 1)
	RETURNS camera AS 'MODULE_PATHNAME', 'scene_camera' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
CREATE FUNCTION ray(camera camera, x int, y int, width int, height int)
	RETURNS ray AS 'MODULE_PATHNAME', 'scene_pixel_ray' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
CREATE FUNCTION frustum(camera camera, near float8, far float8)
	RETURNS frustum AS 'MODULE_PATHNAME', 'scene_camera_frustum' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
CREATE FUNCTION bounce(triangle, ray, dx float8, dy float8, dz float8, length float8 DEFAULT 'Infinity')
	RETURNS ray AS 'MODULE_PATHNAME', 'scene_bounce' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
CREATE FUNCTION incidence(triangle, ray)
	RETURNS float8 AS 'MODULE_PATHNAME', 'scene_incidence' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;

-- Operators
CREATE FUNCTION scene_triangle_meets_ray(triangle, ray)
	RETURNS bool AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE COST 5;
CREATE OPERATOR ?# (LEFTARG = triangle, RIGHTARG = ray, FUNCTION = scene_triangle_meets_ray,
	COMMUTATOR = ?#, RESTRICT = contsel, JOIN = contjoinsel);
CREATE FUNCTION scene_ray_meets_triangle(ray, triangle)
	RETURNS bool AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE COST 5;
CREATE OPERATOR ?# (LEFTARG = ray, RIGHTARG = triangle, FUNCTION = scene_ray_meets_triangle,
	COMMUTATOR = ?#, RESTRICT = contsel, JOIN = contjoinsel);
CREATE FUNCTION scene_triangle_meets_triangle(triangle, triangle)
	RETURNS bool AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE COST 5;
CREATE OPERATOR ?# (LEFTARG = triangle, RIGHTARG = triangle, FUNCTION = scene_triangle_meets_triangle,
	COMMUTATOR = ?#, RESTRICT = contsel, JOIN = contjoinsel);
CREATE FUNCTION scene_triangle_overlaps_box3(triangle, box3)
	RETURNS bool AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE COST 5;
CREATE OPERATOR && (LEFTARG = triangle, RIGHTARG = box3, FUNCTION = scene_triangle_overlaps_box3,
	COMMUTATOR = &&, RESTRICT = contsel, JOIN = contjoinsel);
CREATE FUNCTION scene_box3_overlaps_triangle(box3, triangle)
	RETURNS bool AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE COST 5;
CREATE OPERATOR && (LEFTARG = box3, RIGHTARG = triangle, FUNCTION = scene_box3_overlaps_triangle,
	COMMUTATOR = &&, RESTRICT = contsel, JOIN = contjoinsel);
CREATE FUNCTION scene_triangle_overlaps_frustum(triangle, frustum)
	RETURNS bool AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE COST 5;
CREATE OPERATOR && (LEFTARG = triangle, RIGHTARG = frustum, FUNCTION = scene_triangle_overlaps_frustum,
	COMMUTATOR = &&, RESTRICT = contsel, JOIN = contjoinsel);
CREATE FUNCTION scene_frustum_overlaps_triangle(frustum, triangle)
	RETURNS bool AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE COST 5;
CREATE OPERATOR && (LEFTARG = frustum, RIGHTARG = triangle, FUNCTION = scene_frustum_overlaps_triangle,
	COMMUTATOR = &&, RESTRICT = contsel, JOIN = contjoinsel);
CREATE FUNCTION scene_triangle_ray_distance(triangle, ray)
	RETURNS float4 AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE COST 5;
CREATE OPERATOR <-> (LEFTARG = triangle, RIGHTARG = ray, FUNCTION = scene_triangle_ray_distance, COMMUTATOR = <->);
CREATE FUNCTION scene_ray_triangle_distance(ray, triangle)
	RETURNS float4 AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE COST 5;
CREATE OPERATOR <-> (LEFTARG = ray, RIGHTARG = triangle, FUNCTION = scene_ray_triangle_distance, COMMUTATOR = <->);

-- The GiST class
CREATE FUNCTION scene_gist_consistent(internal, triangle, smallint, oid, internal)
	RETURNS bool AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
CREATE FUNCTION scene_gist_union(internal, internal)
	RETURNS triangle AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
CREATE FUNCTION scene_gist_penalty(internal, internal, internal)
	RETURNS internal AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
CREATE FUNCTION scene_gist_picksplit(internal, internal)
	RETURNS internal AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
CREATE FUNCTION scene_gist_same(triangle, triangle, internal)
	RETURNS internal AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
CREATE FUNCTION scene_gist_distance(internal, triangle, smallint, oid, internal)
	RETURNS float8 AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
CREATE FUNCTION scene_gist_sortsupport(internal)
	RETURNS void AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;

CREATE OPERATOR CLASS gist_triangle_ops DEFAULT FOR TYPE triangle USING gist AS
	OPERATOR 1 ?# (triangle, ray),
	OPERATOR 2 ?# (triangle, triangle),
	OPERATOR 3 && (triangle, box3),
	OPERATOR 4 && (triangle, frustum),
	OPERATOR 5 <-> (triangle, ray) FOR ORDER BY float_ops,
	FUNCTION 1 scene_gist_consistent(internal, triangle, smallint, oid, internal),
	FUNCTION 2 scene_gist_union(internal, internal),
	FUNCTION 5 scene_gist_penalty(internal, internal, internal),
	FUNCTION 6 scene_gist_picksplit(internal, internal),
	FUNCTION 7 scene_gist_same(triangle, triangle, internal),
	FUNCTION 8 scene_gist_distance(internal, triangle, smallint, oid, internal),
	FUNCTION 11 scene_gist_sortsupport(internal);
