\echo Use "ALTER EXTENSION gpugist UPDATE" to load this file. \quit

SET LOCAL search_path = pg_catalog, pg_temp;

-- A function's columns cannot change while views depend on it, but a view can gain some at its end.
CREATE FUNCTION gpugist.column_stat_rows(
    OUT column_images_found bigint, OUT column_images_made bigint,
    OUT heap_pages_checked bigint, OUT heap_pages_read bigint)
RETURNS SETOF record AS 'MODULE_PATHNAME', 'gpugist_column_stats' LANGUAGE C ROWS 1;

CREATE OR REPLACE VIEW gpugist.stats AS
SELECT * FROM gpugist.stat_rows() CROSS JOIN gpugist.column_stat_rows();

-- gpugist.why() keeps its columns, which programs and views rely on.  This has its findings apart.
CREATE FUNCTION gpugist.why_stages(
    query text, OUT index_name regclass, OUT alias text, OUT condition text, OUT stage text,
    OUT batched boolean, OUT reason text, OUT advice text, OUT statement text)
RETURNS SETOF record AS 'MODULE_PATHNAME', 'gpugist_why_stages' LANGUAGE C STRICT ROWS 4;
