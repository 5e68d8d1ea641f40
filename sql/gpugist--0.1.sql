\echo Use "CREATE EXTENSION gpugist" to load this file. \quit

SET LOCAL search_path = pg_catalog, pg_temp;

-- Whoever owned the schema, or had put a function in it, could catch calls that are meant for ours.
DO $$
BEGIN
  IF EXISTS (SELECT grantee FROM pg_namespace, aclexplode(nspacl || acldefault('n', nspowner))
             WHERE nspname = 'gpugist' AND privilege_type = 'CREATE'
             UNION SELECT proowner FROM pg_proc WHERE pronamespace = 'gpugist'::regnamespace
             EXCEPT SELECT oid FROM pg_roles WHERE rolsuper) THEN
    RAISE 'schema "gpugist" is or was open to a role that is not a superuser'
      USING ERRCODE = 'insufficient_privilege', HINT = 'Drop or rename the schema first.';
  END IF;
END $$;

GRANT USAGE ON SCHEMA gpugist TO PUBLIC;

CREATE FUNCTION gpugist.device_rows(
    OUT name text, OUT state text, OUT model text, OUT pid integer, OUT vendor text,
    OUT driver text, OUT memory bigint, OUT resident_bytes bigint, OUT page_ins bigint,
    OUT bytes_paged_in bigint, OUT evictions bigint, OUT probes bigint, OUT fallbacks bigint,
    OUT failures integer, OUT last_error text)
RETURNS SETOF record AS 'MODULE_PATHNAME', 'gpugist_devices' LANGUAGE C ROWS 4;

CREATE VIEW gpugist.devices AS SELECT * FROM gpugist.device_rows();

CREATE FUNCTION gpugist.stat_rows(
    OUT probes bigint, OUT stock_probes bigint, OUT device_probes bigint, OUT kernel_pairs bigint,
    OUT exact_pairs bigint, OUT batches bigint, OUT resumed_probes bigint,
    OUT heap_fetches_skipped bigint,
    OUT pages_checked bigint, OUT pages_imaged bigint, OUT private_images bigint,
    OUT page_ins bigint, OUT bytes_paged_in bigint, OUT device_evictions bigint,
    OUT fallbacks bigint, OUT cache_images bigint, OUT cache_bytes bigint,
    OUT cache_evictions bigint)
RETURNS SETOF record AS 'MODULE_PATHNAME', 'gpugist_stats' LANGUAGE C ROWS 1;

CREATE VIEW gpugist.stats AS SELECT * FROM gpugist.stat_rows();

CREATE FUNCTION gpugist.why_not_accelerated(index regclass) RETURNS text
AS 'MODULE_PATHNAME', 'gpugist_why_not_accelerated' LANGUAGE C STRICT STABLE PARALLEL SAFE;

CREATE VIEW gpugist.indexes WITH (security_barrier) AS
SELECT i.indexrelid::regclass AS index_name,
       i.indrelid::regclass AS table_name,
       o.opcname AS operator_class,
       reason IS NULL AS accelerated,
       reason
FROM pg_index i
JOIN pg_opclass o ON o.oid = i.indclass[0]
JOIN pg_am a ON a.oid = o.opcmethod
CROSS JOIN LATERAL gpugist.why_not_accelerated(i.indexrelid::regclass) AS reason
WHERE a.amname = 'gist'
  AND (has_any_column_privilege(i.indrelid, 'SELECT') OR pg_has_role('pg_read_all_stats', 'USAGE'));

GRANT SELECT ON gpugist.devices, gpugist.stats, gpugist.indexes TO PUBLIC;

CREATE FUNCTION gpugist.prewarm(relation regclass) RETURNS bigint
AS 'MODULE_PATHNAME', 'gpugist_prewarm' LANGUAGE C STRICT;

CREATE FUNCTION gpugist.why(
    query text, OUT index_name regclass, OUT alias text, OUT batched boolean,
    OUT reason text, OUT advice text)
RETURNS SETOF record AS 'MODULE_PATHNAME', 'gpugist_why' LANGUAGE C STRICT ROWS 2;

CREATE FUNCTION gpugist.trace() RETURNS json
AS 'MODULE_PATHNAME', 'gpugist_trace' LANGUAGE C;

-- It makes and drops tables in this schema, which a user who is granted it could not.
CREATE FUNCTION gpugist.calibrate(
    OUT route text, OUT latency_us numeric, OUT ns_per_probe numeric, OUT paging_gb_per_s numeric,
    OUT break_even integer, OUT hardware text)
RETURNS SETOF record AS 'MODULE_PATHNAME', 'gpugist_calibrate' LANGUAGE C ROWS 4
SECURITY DEFINER SET search_path = pg_catalog, pg_temp;

REVOKE ALL ON FUNCTION gpugist.calibrate() FROM PUBLIC;

CREATE FUNCTION gpugist.enable_device(name text) RETURNS boolean
AS 'MODULE_PATHNAME', 'gpugist_enable_device' LANGUAGE C STRICT;

REVOKE ALL ON FUNCTION gpugist.enable_device(text) FROM PUBLIC;
