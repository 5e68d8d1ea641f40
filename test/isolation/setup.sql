-- What the specs call.  They work on the table lots, and ask the query in the setting race.query.

-- These cover the square in which all lots lie.
CREATE TABLE tiles AS
SELECT 10 * i + j AS id, b, cube(ARRAY[8 * i, 8 * j], ARRAY[8 * i + 8, 8 * j + 8]) AS c,
       ST_MakeEnvelope(8 * i, 8 * j, 8 * i + 8, 8 * j + 8, 4326) AS g
FROM generate_series(0, 9) i, generate_series(0, 9) j,
     box(point(8 * i, 8 * j), point(8 * i + 8, 8 * j + 8)) b;
ANALYZE tiles;

CREATE TABLE notes (n int);

CREATE PROCEDURE scatter(count int, width float8 DEFAULT 80) LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO lots SELECT id, random() * width, random() * 80 FROM generate_series(1, count) id;
END $$;

CREATE PROCEDURE refill(count int) LANGUAGE plpgsql AS $$
BEGIN
    TRUNCATE lots;
    CALL scatter(count);
    REINDEX TABLE lots;
END $$;

CREATE FUNCTION answer() RETURNS text[] STABLE LANGUAGE plpgsql AS $$
DECLARE
    rows text[];
BEGIN
    EXECUTE format('SELECT array_agg(r::text) FROM (%s) r', current_setting('race.query')) INTO rows;
    RETURN rows;
END $$;

-- PostgreSQL's own index-only scan of a GiST index can race with VACUUM.
CREATE FUNCTION stock_answer() RETURNS text[] STABLE LANGUAGE sql
SET gpugist.mode = off SET enable_indexonlyscan = off AS 'SELECT answer()';

-- Fails unless it ran on the device that was asked for, and made that column of gpugist.stats rise.
CREATE FUNCTION batched_answer(pause text, rising text) RETURNS text[] STABLE LANGUAGE plpgsql AS $$
DECLARE
    before jsonb := to_jsonb(s) FROM gpugist.stats s;
    after jsonb;
    rows text[];
BEGIN
    PERFORM set_config('gpugist.inject_pause', pause, true);
    rows := answer();
    after := to_jsonb(s) FROM gpugist.stats s;
    ASSERT after -> 'stock_probes' = before -> 'stock_probes', 'probes went to the stock scan';
    ASSERT (after -> 'device_probes' > before -> 'device_probes')
        = (current_setting('gpugist.device') <> 'cpu'), 'probes went to another device';
    ASSERT (after -> 'column_images_found' > before -> 'column_images_found'
            OR after -> 'column_images_made' > before -> 'column_images_made')
        = current_setting('gpugist.enable_join')::bool, 'another node ran the join';
    ASSERT after -> rising > before -> rising, format('%s did not rise', rising);
    RETURN rows;
END $$;

-- Being stable, it asks both in one snapshot.
CREATE FUNCTION answers_compare(pause text, rising text) RETURNS void STABLE LANGUAGE plpgsql AS $$
DECLARE
    ours text[] := batched_answer(pause, rising);
    stock text[] := stock_answer();
    missing int := count(*) FROM (SELECT unnest(stock) EXCEPT ALL SELECT unnest(ours)) d;
    extra int := count(*) FROM (SELECT unnest(ours) EXCEPT ALL SELECT unnest(stock)) d;
BEGIN
    ASSERT cardinality(stock) > 0, 'the query has no rows';
    ASSERT missing + extra = 0, format('%s rows are missing and %s are extra', missing, extra);
END $$;

CREATE PROCEDURE judge(pause text DEFAULT 'none', rising text DEFAULT 'probes') LANGUAGE sql
AS 'SELECT answers_compare(pause, rising)';

-- These two are for column_locked_page.spec.
CREATE PROCEDURE toast_index_lock() LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('REINDEX INDEX %s', (SELECT indexrelid::regclass FROM pg_index, pg_class c
                                        WHERE c.oid = 'lots'::regclass AND indrelid = reltoastrelid));
END $$;

-- Returns once the reader's query has ended, or waits for a page.
CREATE PROCEDURE reader_await() LANGUAGE plpgsql AS $$
BEGIN
    WHILE NOT EXISTS (SELECT FROM pg_stat_activity WHERE application_name = 'reader' AND query ~ 'answer'
                      AND (state <> 'active' OR wait_event = 'BufferContent')) LOOP
        PERFORM pg_sleep(0.005), pg_stat_clear_snapshot();
    END LOOP;
END $$;
