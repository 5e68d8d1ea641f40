-- The jobs of bench/everyday.py, spelt as tutorials and question sites spell them, the clumsy ways included.
-- The list was fixed before any gain was measured.  Add to it, but drop or reword no job because it gains little.
--
-- "each" gives the values of :names, with one run of the statement for each row, as from an application.
-- "check" reads what a job has written.  "ties" names the columns that equal distances leave open.

-- Points in polygons

-- job: tag points with their zone
SELECT c.gid, n.name FROM crimes c JOIN neighborhoods n ON ST_Contains(n.geom, c.geom);

-- job: count points by zone
SELECT n.name, count(*) AS crimes FROM neighborhoods n JOIN crimes c ON ST_Intersects(n.geom, c.geom)
GROUP BY n.name ORDER BY crimes DESC;

-- job: count points by zone, keeping empty zones
SELECT b.gid, count(c.gid) FROM blocks b LEFT JOIN crimes c ON ST_Contains(b.geom, c.geom) GROUP BY b.gid;

-- job: count points by zone, in a sub-select
SELECT t.gid, (SELECT count(*) FROM crimes c WHERE ST_Within(c.geom, t.geom)) AS crimes FROM tracts t;

-- job: choropleth with its geometry
SELECT t.gid, t.geom, count(*) / (ST_Area(t.geom) / 1e6) AS per_km2
FROM tracts t, crimes c WHERE ST_Contains(t.geom, c.geom) GROUP BY t.gid, t.geom;

-- job: count by zone and month
SELECT n.borough, date_trunc('month', c.reported_at) AS month, count(*)
FROM crimes c JOIN neighborhoods n ON ST_Within(c.geom, n.geom) GROUP BY 1, 2 ORDER BY 1, 2;

-- job: count by zone, pivoted with CASE
SELECT n.name, sum(CASE WHEN c.category = 'theft' THEN 1 ELSE 0 END) AS thefts,
       sum(CASE WHEN c.category = 'assault' THEN 1 ELSE 0 END) AS assaults
FROM neighborhoods n JOIN crimes c ON ST_Contains(n.geom, c.geom) GROUP BY n.name;

-- job: ten worst zones last year
SELECT t.gid, count(*) FROM tracts t JOIN crimes c ON ST_Intersects(t.geom, c.geom)
WHERE c.reported_at >= '2025-01-01' AND c.category <> 'fraud' GROUP BY t.gid ORDER BY 2 DESC, 1 LIMIT 10;

-- job: distinct kinds in each zone
SELECT t.gid, count(DISTINCT p.category), string_agg(DISTINCT p.category, ', ' ORDER BY p.category)
FROM tracts t JOIN pois p ON ST_Covers(t.geom, p.geom) GROUP BY t.gid;

-- job: points in one named polygon
SELECT c.category, count(*) FROM crimes c
WHERE ST_Intersects(c.geom, (SELECT geom FROM boroughs WHERE name = 'Borough 1')) GROUP BY 1;

-- job: points in no polygon, by NOT EXISTS
SELECT count(*) FROM crimes c WHERE NOT EXISTS (SELECT 1 FROM parks p WHERE ST_Intersects(p.geom, c.geom));

-- job: points in no polygon, by LEFT JOIN
SELECT p.gid FROM pois p LEFT JOIN buildings b ON ST_Intersects(b.geom, p.geom) WHERE b.gid IS NULL;

-- job: polygons that hold any point
SELECT b.gid FROM buildings b WHERE EXISTS (SELECT 1 FROM pois p WHERE ST_Contains(b.geom, p.geom));

-- job: two layers of zones at once
SELECT n.name, l.class, count(*) FROM pois p JOIN neighborhoods n ON ST_Contains(n.geom, p.geom)
JOIN landuse l ON ST_Contains(l.geom, p.geom) GROUP BY 1, 2;

-- job: && written beside the predicate
SELECT l.class, count(*) FROM landuse l, crimes c WHERE l.geom && c.geom AND ST_Contains(l.geom, c.geom) GROUP BY 1;

-- job: towns by country
SELECT c.name, count(*), sum(t.population) FROM countries c JOIN towns t ON ST_Contains(c.geom, t.geom) GROUP BY c.name;

-- job: hexagon bins
SELECT h.i, h.j, count(*) FROM ST_HexagonGrid(250, (SELECT ST_SetSRID(ST_Extent(geom), 26918) FROM boroughs)) h
JOIN crimes c ON ST_Intersects(c.geom, h.geom) GROUP BY h.i, h.j;

-- Overlays

-- job: population by zone, from intersecting blocks
SELECT n.name, sum(b.population) FROM neighborhoods n JOIN blocks b ON ST_Intersects(n.geom, b.geom) GROUP BY n.name;

-- job: zone of each centroid
SELECT n.name, sum(p.value) FROM neighborhoods n JOIN parcels p ON ST_Contains(n.geom, ST_Centroid(p.geom)) GROUP BY n.name;

-- job: population weighted by area
SELECT n.name, sum(t.population * ST_Area(ST_Intersection(n.geom, t.geom)) / ST_Area(t.geom))
FROM neighborhoods n JOIN tracts t ON ST_Intersects(n.geom, t.geom) GROUP BY n.name;

-- job: clip, skipping what lies inside
SELECT p.gid, f.gid, ST_Area(CASE WHEN ST_CoveredBy(p.geom, f.geom) THEN p.geom ELSE ST_Intersection(p.geom, f.geom) END)
FROM parcels p JOIN flood_zones f ON ST_Intersects(p.geom, f.geom) WHERE f.zone = 'A';

-- job: class with the largest overlap
SELECT DISTINCT ON (t.gid) t.gid, ST_Area(ST_Intersection(t.geom, l.geom)) AS area
FROM tracts t JOIN landuse l ON ST_Intersects(t.geom, l.geom) ORDER BY t.gid, area DESC;

-- job: buildings in a flood zone
SELECT DISTINCT b.gid FROM buildings b JOIN flood_zones f ON ST_Intersects(b.geom, f.geom);

-- job: buildings wholly within a parcel
SELECT p.gid, count(*), max(b.height) FROM parcels p JOIN buildings b ON ST_Within(b.geom, p.geom) GROUP BY p.gid;

-- job: built area by zone
SELECT n.name, sum(ST_Area(b.geom)) FROM neighborhoods n JOIN buildings b ON ST_Intersects(n.geom, b.geom) GROUP BY n.name;

-- job: overlaps within one layer
SELECT a.gid, b.gid FROM buildings a, buildings b WHERE a.gid < b.gid AND ST_Overlaps(a.geom, b.geom);

-- job: duplicate geometries
SELECT count(*) FROM parcels a JOIN parcels b ON ST_Equals(a.geom, b.geom) AND a.gid <> b.gid;

-- job: erase one layer from another
SELECT t.gid, ST_Area(coalesce(ST_Difference(t.geom, (SELECT ST_Union(p.geom) FROM parks p WHERE ST_Intersects(p.geom, t.geom))), t.geom))
FROM tracts t;

-- Adjacency

-- job: list each polygon's neighbours
SELECT a.gid, array_agg(b.gid ORDER BY b.gid) FROM tracts a JOIN tracts b ON ST_Touches(a.geom, b.geom) GROUP BY a.gid;

-- job: mean of the neighbours
SELECT a.gid, avg(b.population) FROM blocks a JOIN blocks b ON ST_Intersects(a.geom, b.geom) AND a.gid <> b.gid GROUP BY a.gid;

-- job: neighbours along an edge, by ST_Relate
SELECT a.gid, b.gid FROM tracts a JOIN tracts b ON a.geom && b.geom AND ST_Relate(a.geom, b.geom, 'F***1****');

-- job: intersecting but not touching
SELECT t.gid, count(*) FROM tracts t JOIN blocks b ON ST_Intersects(t.geom, b.geom) AND NOT ST_Touches(t.geom, b.geom) GROUP BY t.gid;

-- Lines

-- job: length of streets by zone
SELECT n.name, sum(ST_Length(ST_Intersection(s.geom, n.geom))) / 1000 AS km
FROM neighborhoods n JOIN streets s ON ST_Intersects(s.geom, n.geom) GROUP BY n.name;

-- job: lines that cross lines
SELECT r.name, count(*) FROM bus_routes r JOIN streets s ON ST_Crosses(r.geom, s.geom) GROUP BY r.name;

-- job: junctions as points
SELECT DISTINCT ST_AsText(ST_Intersection(a.geom, b.geom)) FROM streets a JOIN streets b ON ST_Intersects(a.geom, b.geom)
WHERE a.name <> b.name AND a.type = 'primary';

-- job: dead ends
SELECT count(*) FROM streets a
WHERE NOT EXISTS (SELECT 1 FROM streets b WHERE b.gid <> a.gid AND ST_DWithin(ST_EndPoint(a.geom), b.geom, 0.1));

-- job: zones that a route passes through
SELECT r.name, count(*), sum(b.population) FROM bus_routes r JOIN blocks b ON ST_Intersects(r.geom, b.geom) GROUP BY r.name;

-- job: points along each street
SELECT s.name, count(*) FROM streets s JOIN crimes c ON ST_DWithin(s.geom, c.geom, 20) GROUP BY s.name;

-- job: countries of each river
SELECT r.id, array_agg(c.name ORDER BY c.name) FROM rivers r JOIN countries c ON ST_Intersects(r.geom, c.geom) GROUP BY r.id;

-- Distances and buffers

-- job: count within a radius
SELECT s.name, count(c.gid) FROM stations s LEFT JOIN crimes c ON ST_DWithin(s.geom, c.geom, 500) GROUP BY s.name;

-- job: count within a buffer
SELECT s.name, count(*) FROM stations s JOIN crimes c ON ST_Intersects(ST_Buffer(s.geom, 500), c.geom) GROUP BY s.name;

-- job: a radius from a column
SELECT s.gid, count(*) FROM stores s JOIN crimes c ON ST_DWithin(s.geom, c.geom, s.radius) GROUP BY s.gid;

-- job: ST_Distance in WHERE
SELECT s.gid, count(*) FROM stations s, addresses a WHERE ST_Distance(s.geom, a.geom) < 400 AND s.gid <= 100 GROUP BY s.gid;

-- job: pairs with their distance
SELECT s.gid, p.gid, ST_Distance(s.geom, p.geom) FROM stores s JOIN pois p ON ST_DWithin(s.geom, p.geom, 300);

-- job: near duplicates
SELECT a.gid, b.gid FROM pois a JOIN pois b ON a.gid < b.gid AND a.category = b.category AND ST_DWithin(a.geom, b.geom, 10);

-- job: near in space and time
SELECT count(*) FROM crimes a JOIN crimes b ON ST_DWithin(a.geom, b.geom, 50) AND a.gid <> b.gid
AND b.reported_at BETWEEN a.reported_at AND a.reported_at + interval '7 days' WHERE a.category = 'burglary';

-- job: people near a station, counted once
WITH served AS (SELECT DISTINCT ON (b.gid) b.gid, b.population FROM blocks b JOIN stations s ON ST_DWithin(b.geom, s.geom, 800))
SELECT sum(population) FROM served;

-- job: buildings far from any park
SELECT count(*) FROM buildings b WHERE NOT EXISTS (SELECT 1 FROM parks p WHERE ST_DWithin(b.geom, p.geom, 100));

-- job: within dissolved buffers
WITH corridor AS (SELECT ST_Union(ST_Buffer(geom, 300)) AS geom FROM stations)
SELECT count(*) FROM buildings b, corridor c WHERE ST_Intersects(b.geom, c.geom);

-- Nearest neighbours

-- job: nearest, by LATERAL
SELECT a.gid, s.name, s.dist FROM addresses a
CROSS JOIN LATERAL (SELECT s.name, s.geom <-> a.geom AS dist FROM stations s ORDER BY dist LIMIT 1) s;

-- job: nearest, in a sub-select
SELECT a.gid, (SELECT p.name FROM pois p ORDER BY p.geom <-> a.geom LIMIT 1) FROM addresses a;

-- job: mean distance to the five nearest
SELECT a.gid, avg(ST_Distance(a.geom, p.geom)) FROM addresses a,
LATERAL (SELECT geom FROM pois ORDER BY geom <-> a.geom LIMIT 5) p GROUP BY a.gid;

-- job: nearest other row of one table
SELECT a.gid, b.gid, ST_Distance(a.geom, b.geom) FROM addresses a
CROSS JOIN LATERAL (SELECT gid, geom FROM addresses b WHERE b.gid <> a.gid ORDER BY a.geom <-> b.geom LIMIT 1) b;

-- job: nearest, by ORDER BY ST_Distance
SELECT s.gid, (SELECT t.name FROM stations t ORDER BY ST_Distance(s.geom, t.geom) LIMIT 1) FROM stores s;

-- job: nearest, by DISTINCT ON within a radius
SELECT DISTINCT ON (a.gid) a.gid, s.name, ST_Distance(a.geom, s.geom) AS dist
FROM addresses a JOIN stations s ON ST_DWithin(a.geom, s.geom, 1000) ORDER BY a.gid, dist;

-- job: nearest, by min() over a cross join
SELECT s.gid, min(ST_Distance(s.geom, t.geom)) FROM stores s CROSS JOIN stations t GROUP BY s.gid;

-- job: three nearest, by row_number()
SELECT * FROM (SELECT s.gid, p.name, row_number() OVER (PARTITION BY s.gid ORDER BY ST_Distance(s.geom, p.geom)) AS place
               FROM stores s JOIN pois p ON ST_DWithin(s.geom, p.geom, 400)) ranked WHERE place <= 3;

-- job: nearest of a rare kind
SELECT s.gid, h.name FROM stores s
CROSS JOIN LATERAL (SELECT name FROM pois WHERE category = 'hospital' ORDER BY geom <-> s.geom LIMIT 1) h;

-- job: nearest, with a tie-break
SELECT s.gid, p.gid FROM stations s
LEFT JOIN LATERAL (SELECT gid FROM stores p ORDER BY p.geom <-> s.geom, p.gid LIMIT 1) p ON true;

-- job: snap points to the nearest street
-- ties: name
SELECT a.gid, s.name, ST_X(ST_ClosestPoint(s.geom, a.geom)), ST_Y(ST_ClosestPoint(s.geom, a.geom)) FROM addresses a
CROSS JOIN LATERAL (SELECT name, geom FROM streets ORDER BY geom <-> a.geom LIMIT 1) s;

-- job: distance to the nearest polygon
SELECT a.gid, (SELECT ST_Distance(a.geom, p.geom) FROM parks p ORDER BY a.geom <-> p.geom LIMIT 1) FROM addresses a;

-- Geography, casts and transforms

-- job: people within 50 km
SELECT a.name, sum(t.population) FROM airports a JOIN towns t ON ST_DWithin(a.geog, t.geog, 50000) GROUP BY a.name;

-- job: metres by casting both sides
SELECT a.name, count(*) FROM airports a JOIN towns t ON ST_DWithin(a.geom::geography, t.geom::geography, 50000)
WHERE a.gid <= 10 GROUP BY a.name;

-- job: nearest on the sphere
SELECT t.gid, a.name, ST_Distance(t.geog, a.geog) / 1000 AS km FROM towns t
CROSS JOIN LATERAL (SELECT name, geog FROM airports ORDER BY geog <-> t.geog LIMIT 1) a WHERE t.population > 5000;

-- job: points in geography polygons
SELECT s.gid, count(*) FROM service_areas s JOIN towns t ON ST_Intersects(s.geog, t.geog) GROUP BY s.gid;

-- job: GPS points transformed into zones
SELECT n.name, count(DISTINCT p.vehicle_id) FROM pings p JOIN neighborhoods n ON ST_Contains(n.geom, ST_Transform(p.geom, 26918)) GROUP BY n.name;

-- job: zones transformed onto GPS points
SELECT k.name, p.vehicle_id, min(p.recorded_at), max(p.recorded_at)
FROM parks k JOIN pings p ON ST_Intersects(ST_Transform(k.geom, 4326), p.geom) GROUP BY 1, 2;

-- Staging tables and CTEs

-- job: longitude and latitude from a CSV
SELECT i.gid, t.gid FROM import_csv i
LEFT JOIN tracts t ON ST_Contains(t.geom, ST_Transform(ST_SetSRID(ST_MakePoint(i.lon, i.lat), 4326), 26918));

-- job: two imports with no index
SELECT z.gid, count(*) FROM import_zones z JOIN import_points p ON ST_Intersects(z.geom, p.geom) GROUP BY z.gid;

-- job: imported zones over an indexed table
SELECT z.gid, count(*), avg(b.height::float8) FROM import_zones z JOIN buildings b ON ST_Intersects(z.geom, b.geom) GROUP BY z.gid;

-- job: two CTEs
WITH catchments AS (SELECT gid, ST_Buffer(geom, 400) AS geom FROM pois WHERE category = 'hospital'),
     towers AS (SELECT gid, ST_Centroid(geom) AS geom FROM buildings WHERE height > 85)
SELECT c.gid, count(*) FROM catchments c JOIN towers t ON ST_Within(t.geom, c.geom) GROUP BY c.gid;

-- job: subdivided polygons in a CTE
WITH pieces AS (SELECT zone, ST_Subdivide(geom, 64) AS geom FROM flood_zones)
SELECT p.zone, count(DISTINCT c.gid) FROM pieces p JOIN crimes c ON ST_Intersects(p.geom, c.geom) GROUP BY p.zone;

-- Writing

-- job: UPDATE FROM a spatial join
-- check: SELECT gid, neighborhood FROM customers
UPDATE customers c SET neighborhood = n.name FROM neighborhoods n WHERE ST_Within(c.geom, n.geom);

-- job: UPDATE with the nearest
-- check: SELECT gid, station_id FROM customers
UPDATE customers c SET station_id = (SELECT s.gid FROM stations s ORDER BY s.geom <-> c.geom LIMIT 1);

-- job: DELETE what lies in polygons
-- check: SELECT gid FROM customers
DELETE FROM customers c USING flood_zones f WHERE ST_Intersects(c.geom, f.geom);

-- job: CREATE TABLE AS a spatial join
-- check: SELECT gid, tract, income FROM crimes_by_tract
CREATE TABLE crimes_by_tract AS SELECT c.*, t.gid AS tract, t.income FROM crimes c LEFT JOIN tracts t ON ST_Intersects(c.geom, t.geom);

-- job: materialized view of counts
-- check: SELECT gid, crimes FROM block_counts
CREATE MATERIALIZED VIEW block_counts AS
SELECT b.gid, b.geom, count(c.gid) AS crimes FROM blocks b LEFT JOIN crimes c ON ST_Intersects(b.geom, c.geom) GROUP BY b.gid;

-- job: INSERT what is not there yet
-- check: SELECT gid FROM customers
INSERT INTO customers (gid, geom) SELECT -i.gid, i.geom FROM import_points i
WHERE NOT EXISTS (SELECT 1 FROM pois p WHERE ST_DWithin(p.geom, i.geom, 75));

-- Single searches, as an application sends them

-- job: which country is this point in
-- each: SELECT ST_X(geom) AS lon, ST_Y(geom) AS lat FROM towns ORDER BY gid LIMIT rows_of(1000)
SELECT name FROM countries WHERE ST_Contains(geom, ST_SetSRID(ST_MakePoint(:lon, :lat), 4326));

-- job: ten nearest to me
-- each: SELECT ST_X(geom) AS x, ST_Y(geom) AS y FROM addresses ORDER BY gid LIMIT rows_of(1000)
SELECT name FROM pois ORDER BY geom <-> ST_SetSRID(ST_MakePoint(:x, :y), 26918) LIMIT 10;

-- job: all within 25 km of me
-- each: SELECT ST_X(geom) AS lon, ST_Y(geom) AS lat FROM airports ORDER BY gid LIMIT rows_of(1000)
SELECT name FROM towns WHERE ST_DWithin(geog, ST_MakePoint(:lon, :lat)::geography, 25000);

-- job: features in a map window
-- each: SELECT ST_X(geom) AS x, ST_Y(geom) AS y FROM stations ORDER BY gid LIMIT rows_of(100)
SELECT gid, ST_AsGeoJSON(geom) FROM buildings WHERE geom && ST_MakeEnvelope(:x, :y, :x + 1000, :y + 1000, 26918);

-- job: summary of a drawn polygon
-- each: SELECT ST_AsText(ST_Buffer(geom, 1500, 3)) AS wkt FROM stations ORDER BY gid LIMIT rows_of(50)
SELECT category, count(*) FROM crimes WHERE ST_Intersects(geom, ST_GeomFromText(:wkt, 26918)) GROUP BY category;

-- Ranges and fuzzy text

-- job: addresses in ranges
SELECT b.country, sum(r.bytes) FROM requests r JOIN ip_blocks b ON b.ips @> r.ip GROUP BY b.country;

-- job: addresses BETWEEN two columns
SELECT r.gid, b.country FROM requests r JOIN ip_blocks b ON r.ip BETWEEN b.ip_from AND b.ip_to WHERE r.gid <= 100;

-- job: double bookings
SELECT a.gid, b.gid FROM bookings a JOIN bookings b ON a.room_id = b.room_id AND a.during && b.during AND a.gid < b.gid;

-- job: events in each period
SELECT s.gid, count(*) FROM shifts s JOIN crimes c ON c.reported_at >= s.starts_at AND c.reported_at < s.ends_at
WHERE c.category = 'assault' GROUP BY s.gid;

-- job: similar names
SELECT n.name, t.name, similarity(n.name, t.name) FROM typed_names n JOIN towns t ON t.name % n.name;

-- job: best match for each name
-- ties: best
SELECT n.gid, t.name AS best, t.dist FROM typed_names n,
LATERAL (SELECT name, name <-> n.name AS dist FROM towns ORDER BY dist LIMIT 1) t;
