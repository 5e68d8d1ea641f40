# A batch has hits on dead rows.  VACUUM removes those, and marks their pages as visible to all.

setup { CALL refill(2000); DELETE FROM lots WHERE x < 20 AND y < 20 AND id % 2 = 0; }

session reader
step read_waits { CALL judge('map', rising => 'heap_fetches_skipped'); }

session writer
step hold { SELECT pg_advisory_lock(1); }
step release { SELECT pg_advisory_unlock_all(); }
step vacuum { VACUUM (INDEX_CLEANUP on) lots; }

permutation hold read_waits vacuum release
