# Write skew, in which the scan comes after a DELETE has looked for predicate locks, and before it has
# cleared its page's bit.  In between it logs the old row, for which it waits for the TOAST index.

setup
{
    ALTER TABLE lots ADD note text, ALTER note SET STORAGE external, REPLICA IDENTITY FULL;
    CALL refill(1000);
    UPDATE lots SET note = repeat('x', 9000) WHERE id = 1;
}
setup { VACUUM (INDEX_CLEANUP on) lots; }
setup { CALL judge(); }

session reader
setup { BEGIN ISOLATION LEVEL SERIALIZABLE; SET application_name = reader; }
step read_waits { SELECT FROM batched_answer('none', 'probes'); }
step note { INSERT INTO notes VALUES (1); COMMIT; }

session writer
setup { BEGIN ISOLATION LEVEL SERIALIZABLE; }
step look { SELECT count(*) FROM notes; }
step delete_waits { DELETE FROM lots WHERE id = 1; }
step commit_conflicts { COMMIT; }
teardown { ABORT; }

session holder
step hold { BEGIN; CALL toast_index_lock(); }
step release { CALL reader_await(); ABORT; }

# The tester cannot see a wait for a buffer, so the star tells it of one.
permutation look hold delete_waits read_waits(*) release note commit_conflicts
