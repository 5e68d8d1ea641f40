-- The queries of Apache Sedona's SpatialBench that join, under its numbers, in PostGIS's terms.
-- Geometries are stored as such, where SpatialBench has WKB.  Q1, Q3, Q5 and Q7 have no spatial join.

-- job: Q2 trips in one county
SELECT count(*) FROM trip
WHERE ST_Intersects(pickup, (SELECT boundary FROM zone WHERE name = 'Coconino County' LIMIT 1));

-- job: Q4 zones of the best tips
SELECT z.id, z.name, count(*) AS trips
FROM (SELECT pickup FROM trip ORDER BY tip DESC, id LIMIT 1000) t JOIN zone z ON ST_Within(t.pickup, z.boundary)
GROUP BY z.id, z.name ORDER BY trips DESC, z.id;

-- job: Q6 zones around Sedona
SELECT z.id, z.name, count(t.id) AS trips, avg(t.distance), avg(t.dropoff_time - t.pickup_time)
FROM zone z JOIN trip t ON ST_Within(t.pickup, z.boundary)
WHERE ST_Intersects(z.boundary, ST_MakeEnvelope(-112.211, 34.4197, -111.311, 35.3197))
GROUP BY z.id, z.name ORDER BY trips DESC, z.id;

-- job: Q8 pickups near buildings
SELECT b.id, b.name, count(*) AS trips FROM building b JOIN trip t ON ST_DWithin(t.pickup, b.boundary, 0.0045)
GROUP BY b.id, b.name ORDER BY trips DESC, b.id LIMIT 100;

-- job: Q9 overlapping buildings
SELECT *, CASE WHEN shared = 0 THEN 0 WHEN first + second = shared THEN 1 ELSE shared / (first + second - shared) END AS iou
FROM (SELECT a.id AS a, b.id AS b, ST_Area(a.boundary) AS first, ST_Area(b.boundary) AS second,
             ST_Area(ST_Intersection(a.boundary, b.boundary)) AS shared
      FROM building a JOIN building b ON a.id < b.id AND ST_Intersects(a.boundary, b.boundary)) pairs
ORDER BY iou DESC, a, b LIMIT 100;

-- job: Q10 trips by zone
SELECT z.id, z.name, avg(t.dropoff_time - t.pickup_time) AS duration, avg(t.distance), count(t.id)
FROM zone z LEFT JOIN trip t ON ST_Within(t.pickup, z.boundary)
GROUP BY z.id, z.name ORDER BY duration DESC NULLS LAST, z.id LIMIT 100;

-- job: Q11 trips between zones
SELECT count(*) FROM trip t JOIN zone a ON ST_Within(t.pickup, a.boundary) JOIN zone b ON ST_Within(t.dropoff, b.boundary)
WHERE a.id <> b.id;

-- job: Q12 five nearest buildings
SELECT t.id, avg(ST_Distance(t.pickup, b.boundary)) AS distance
FROM trip t, LATERAL (SELECT boundary FROM building ORDER BY boundary <-> t.pickup LIMIT 5) b
GROUP BY t.id ORDER BY distance DESC, t.id LIMIT 100;
