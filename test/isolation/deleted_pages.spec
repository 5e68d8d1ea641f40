# VACUUM deletes leaves that a batch has yet to read.  Some had split, so their right links lead to
# rows.  Later the pages are used again, for other keys.

setup { CALL refill(2000); DELETE FROM lots WHERE id > 25; }

session reader
step read { CALL judge(); }
step read_waits { CALL judge('page'); }

session writer
step hold { SELECT pg_advisory_lock(2); }
step release { SELECT pg_advisory_unlock_all(); }
step split_in_vain { BEGIN; CALL scatter(4000); ROLLBACK; }
step vacuum { VACUUM (INDEX_CLEANUP on, TRUNCATE off) lots; }
step insert { CALL scatter(500, 4); }
step reuse
{
    DO $$
    DECLARE
        size bigint := pg_relation_size('lots_k');
    BEGIN
        CALL scatter(1000, 1);
        ASSERT pg_relation_size('lots_k') = size, 'no page was used again';
    END $$;
}

permutation read hold read_waits split_in_vain vacuum insert release read vacuum reuse read
