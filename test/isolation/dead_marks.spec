# A batch has found rows to be dead.  Before it marks their entries, new rows take their places.

setup { CALL refill(2000); }

session reader
step read_waits { CALL judge('dead'); }
step none_is_lost { DO $$ BEGIN ASSERT cardinality(stock_answer()) = (SELECT count(*) FROM lots); END $$; }

session writer
step hold { SELECT pg_advisory_lock(1); }
step release { SELECT pg_advisory_unlock_all(); }
step thin { DELETE FROM lots WHERE id % 2 = 0; }
step vacuum { VACUUM (INDEX_CLEANUP on) lots; }
step fill { CALL scatter(1000); }

permutation thin hold read_waits vacuum fill release none_is_lost
