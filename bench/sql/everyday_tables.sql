-- The tables of bench/everyday.py.  :scale multiplies their rows, and the city's area with them.
-- They are loaded as shp2pgsql or ogr2ogr would: typed columns, a primary key, a GiST index, and rows in no spatial order.

-- A city in UTM metres.  Its borders follow a bent lattice of 25 m, so neighbours share their vertices.
CREATE FUNCTION rows_of(n float8) RETURNS int IMMUTABLE RETURN greatest(n * :scale, 3);
CREATE FUNCTION steps() RETURNS int IMMUTABLE RETURN 60 * greatest(round(10 * sqrt(:scale)), 1);
CREATE FUNCTION corner(i float8, j float8) RETURNS geometry IMMUTABLE
  RETURN ST_Point(575000 + 25 * (i + 0.3 * sin(1.7 * i + 2.3 * j) + 4 * sin(j / 37)),
                  4500000 + 25 * (j + 0.3 * cos(2.9 * i + 1.3 * j) + 4 * sin(i / 41)), 26918);
CREATE FUNCTION cell(i float8, j float8, side int) RETURNS geometry IMMUTABLE LANGUAGE plpgsql AS $$ BEGIN
  RETURN ST_MakePolygon(ST_MakeLine(ARRAY(
    SELECT corner(i + least(k, side) - least(greatest(k - 2 * side, 0), side),
                  j + least(greatest(k - side, 0), side) - greatest(k - 3 * side, 0))
    FROM generate_series(0, 4 * side) k))); END $$;
CREATE FUNCTION cells(side int) RETURNS TABLE (gid int, i int, j int) BEGIN ATOMIC
  SELECT row_number() OVER (ORDER BY random()), i, j
  FROM generate_series(0, steps() - 1, side) i, generate_series(0, steps() - 1, side) j; END;
-- Most things lie towards the middle.
CREATE FUNCTION somewhere() RETURNS geometry
  RETURN ST_Point(575000 + 25 * steps() * (0.7 * random() + 0.3 * random()),
                  4500000 + 25 * steps() * (0.7 * random() + 0.3 * random()), 26918);
CREATE FUNCTION blob(middle geometry, radius float8, vertices int, phase float8) RETURNS geometry BEGIN ATOMIC
  SELECT ST_MakePolygon(ST_MakeLine(ST_Point(ST_X(middle) + r * cos(a), ST_Y(middle) + r * sin(a), 26918) ORDER BY k))
  FROM generate_series(0, vertices) k, LATERAL (SELECT 2 * pi() * (k % vertices) / vertices) t (a),
    LATERAL (SELECT radius * (1 + 0.3 * sin(3 * a + phase) + 0.15 * sin(7 * a + 2 * phase) + 0.04 * sin(31 * a))) u (r); END;

CREATE TABLE blocks AS SELECT gid, (random() * 400)::int AS population,
  ST_Multi(cell(i, j, 6))::geometry(MultiPolygon, 26918) AS geom FROM cells(6);
CREATE TABLE tracts AS SELECT gid, (random() * 9000)::int AS population, (2e4 + random() * 1e5)::numeric(10, 2) AS income,
  ST_Multi(cell(i, j, 12))::geometry(MultiPolygon, 26918) AS geom FROM cells(12);
CREATE TABLE parcels AS SELECT gid, (random() * 2e6)::numeric(12, 2) AS value,
  cell(i, j, 3)::geometry(Polygon, 26918) AS geom FROM cells(3);
-- These come from another survey, so their borders cut through blocks.
CREATE TABLE neighborhoods AS SELECT gid, 'Neighborhood ' || gid AS name, 'Borough ' || 1 + i * 4 / steps() AS borough,
  ST_Multi(cell(i + 1.5, j + 2.5, 60))::geometry(MultiPolygon, 26918) AS geom FROM cells(60);
CREATE TABLE boroughs AS SELECT row_number() OVER (ORDER BY borough)::int AS gid, borough AS name,
  ST_Multi(ST_Union(geom))::geometry(MultiPolygon, 26918) AS geom FROM neighborhoods GROUP BY borough;
CREATE TABLE streets AS SELECT 2 * gid - north AS gid, CASE north WHEN 1 THEN 'Avenue ' || i / 6 ELSE 'Street ' || j / 6 END AS name,
  CASE WHEN (north * i + (1 - north) * j) % 60 = 0 THEN 'primary' ELSE 'residential' END AS type,
  ST_MakeLine(ARRAY(SELECT corner(i + k * (1 - north), j + k * north) FROM generate_series(0, 6) k))::geometry(LineString, 26918) AS geom
  FROM cells(6), generate_series(0, 1) north;
CREATE TABLE bus_routes AS SELECT gid, 'Route ' || gid AS name, ST_MakeLine(ARRAY(
    SELECT ST_Translate(start, 40 * k * cos(gid) + 200 * sin(k / 9.0), 40 * k * sin(gid) + 200 * cos(k / 13.0))
    FROM generate_series(-75, 75) k))::geometry(LineString, 26918) AS geom
  FROM (SELECT gid, somewhere() AS start FROM generate_series(1, rows_of(140)) gid) s;
CREATE TABLE buildings AS SELECT gid, (3 + random() ^ 4 * 90)::real AS height,
  ST_Rotate(ST_Expand(middle, 4 + random() * 9, 4 + random() * 6), random() * pi(), middle)::geometry(Polygon, 26918) AS geom
  FROM (SELECT gid, somewhere() AS middle FROM generate_series(1, rows_of(70000)) gid) s;
CREATE TABLE parks AS SELECT gid, 'Park ' || gid AS name,
  blob(somewhere(), 40 + random() ^ 3 * 300, 60, gid)::geometry(Polygon, 26918) AS geom FROM generate_series(1, rows_of(350)) gid;
CREATE TABLE flood_zones AS SELECT gid, (ARRAY['A', 'AE', 'X'])[1 + gid % 3] AS zone,
  ST_Multi(blob(somewhere(), 300 + random() * 700, 1000, gid))::geometry(MultiPolygon, 26918) AS geom FROM generate_series(1, rows_of(30)) gid;
CREATE TABLE landuse AS SELECT path[1] AS gid, (ARRAY['residential', 'commercial', 'industrial', 'green'])[1 + path[1] % 4] AS class,
  ST_Segmentize(geom, 50)::geometry(Polygon, 26918) AS geom
  FROM ST_Dump((SELECT ST_VoronoiPolygons(ST_Collect(somewhere())) FROM generate_series(1, rows_of(1000))));

CREATE TABLE stations AS SELECT gid, 'Station ' || gid AS name, somewhere()::geometry(Point, 26918) AS geom FROM generate_series(1, rows_of(350)) gid;
CREATE TABLE stores AS SELECT gid, 'Store ' || gid AS name, 100 + random() * 400 AS radius,
  somewhere()::geometry(Point, 26918) AS geom FROM generate_series(1, rows_of(700)) gid;
CREATE TABLE pois AS SELECT gid, 'Place ' || gid AS name,
  CASE WHEN gid % 500 = 1 THEN 'hospital' WHEN gid % 50 = 2 THEN 'school' ELSE (ARRAY['cafe', 'restaurant', 'shop', 'bank'])[1 + gid % 4] END AS category,
  somewhere()::geometry(Point, 26918) AS geom FROM generate_series(1, rows_of(35000)) gid;
CREATE TABLE crimes AS SELECT gid, (ARRAY['theft', 'theft', 'assault', 'burglary', 'fraud'])[1 + gid % 5] AS category,
  timestamp '2024-01-01' + random() * interval '730 days' AS reported_at,
  somewhere()::geometry(Point, 26918) AS geom FROM generate_series(1, rows_of(140000)) gid;
CREATE TABLE addresses AS SELECT gid, somewhere()::geometry(Point, 26918) AS geom FROM generate_series(1, rows_of(14000)) gid;
-- The jobs that write change this one.
CREATE TABLE customers AS SELECT gid, NULL::text AS neighborhood, NULL::int AS station_id, NULL::float8 AS distance,
  somewhere()::geometry(Point, 26918) AS geom FROM generate_series(1, rows_of(14000)) gid;
CREATE TABLE pings AS SELECT gid, gid % 200 AS vehicle_id, timestamptz '2025-06-01 00:00+00' + gid * interval '1 second' AS recorded_at,
  ST_Transform(somewhere(), 4326)::geometry(Point, 4326) AS geom FROM generate_series(1, rows_of(35000)) gid;

-- Fresh imports, with no index.
CREATE TABLE import_csv AS SELECT gid, ST_X(geom) AS lon, ST_Y(geom) AS lat
  FROM (SELECT gid, ST_Transform(somewhere(), 4326) AS geom FROM generate_series(1, rows_of(20000)) gid) s;
CREATE TABLE import_points AS SELECT gid, somewhere() AS geom FROM generate_series(1, rows_of(7000)) gid;
CREATE TABLE import_zones AS SELECT gid, blob(somewhere(), 200 + random() * 300, 40, gid) AS geom FROM generate_series(1, rows_of(200)) gid;

-- The world, in degrees, from the countries, cities, rivers and address blocks that harness.py has loaded.
UPDATE countries SET name = coalesce(name, 'Country ' || id), geom = ST_Multi(ST_CollectionExtract(ST_MakeValid(geom), 3));
ALTER TABLE countries ALTER geom TYPE geometry(MultiPolygon, 4326) USING ST_SetSRID(geom, 4326);
ALTER TABLE rivers ALTER geom TYPE geometry(MultiLineString, 4326) USING ST_Multi(ST_SetSRID(geom, 4326));
CREATE TABLE towns AS SELECT row_number() OVER ()::int AS gid, name, (1000 / (random() + 0.001))::int AS population,
  ST_Point(lon, lat, 4326)::geometry(Point, 4326) AS geom, ST_Point(lon, lat, 4326)::geography(Point, 4326) AS geog
  FROM (SELECT * FROM cities ORDER BY random() LIMIT rows_of(35000)) s;
CREATE TABLE airports AS SELECT gid, 'Airport ' || gid AS name, geom::geometry(Point, 4326), geom::geography(Point, 4326) AS geog
  FROM (SELECT gid, ST_Translate(geom, random() / 10, random() / 10) AS geom FROM towns WHERE gid <= rows_of(2000)) s;
CREATE TABLE service_areas AS SELECT gid, ST_Buffer(geog, 2e4 + random() * 6e4)::geography(Polygon, 4326) AS geog FROM airports;

-- Ranges and names.
CREATE TABLE ip_blocks AS SELECT lo AS ip_from, hi AS ip_to, int8range(lo, hi, '[]') AS ips, coalesce(country, chr(65 + (lo % 26)::int)) AS country
  FROM ipv4_ranges ORDER BY random() LIMIT rows_of(70000);
CREATE TABLE requests AS SELECT gid, (random() * 3.7e9)::int8 AS ip, (random() * 1e5)::int AS bytes FROM generate_series(1, rows_of(70000)) gid;
CREATE TABLE bookings AS SELECT gid, (random() * rows_of(350))::int AS room_id, tstzrange(t, t + (1 + random() * 5) * interval '1 hour') AS during
  FROM (SELECT gid, timestamptz '2025-01-01 00:00+00' + random() * interval '365 days' AS t FROM generate_series(1, rows_of(35000)) gid) s;
CREATE TABLE shifts AS SELECT gid, t AS starts_at, t + interval '2 hours' AS ends_at
  FROM (SELECT gid, timestamp '2024-01-01' + random() * interval '730 days' AS t FROM generate_series(1, rows_of(350)) gid) s;
CREATE TABLE typed_names AS SELECT gid, overlay(name PLACING 'e' FROM 3) AS name FROM towns WHERE gid <= rows_of(40);

DO $$ DECLARE name text; BEGIN
  FOREACH name IN ARRAY '{blocks,tracts,parcels,neighborhoods,boroughs,streets,bus_routes,buildings,parks,flood_zones,landuse,
                          stations,stores,pois,crimes,addresses,customers,pings,towns,airports}'::text[] LOOP
    EXECUTE format('ALTER TABLE %1$I ADD PRIMARY KEY (gid); CREATE INDEX ON %1$I USING gist (geom)', name);
  END LOOP; END $$;
CREATE INDEX ON countries USING gist (geom);
CREATE INDEX ON rivers USING gist (geom);
CREATE INDEX ON towns USING gist (geog);
CREATE INDEX ON airports USING gist (geog);
CREATE INDEX ON service_areas USING gist (geog);
CREATE INDEX ON ip_blocks USING gist (ips);
CREATE INDEX ON bookings USING gist (room_id, during);
CREATE INDEX ON towns USING gist (name gist_trgm_ops);
