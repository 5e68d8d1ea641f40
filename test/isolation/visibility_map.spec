# A batch has hits on dead rows.  VACUUM removes those, and marks their pages as visible to all.

setup { CALL refill(2000); SELECT gpugist.prewarm('lots'); }

session reader
step read_waits { CALL judge('map'); }
step skip_waits { CALL judge('map', rising => 'heap_fetches_skipped'); }

session writer
step hold { SELECT pg_advisory_lock(1); }
step release { SELECT pg_advisory_unlock_all(); }
step thin { DELETE FROM lots WHERE id % 2 = 0; }
step thin_corner { DELETE FROM lots WHERE id % 2 = 0 AND x < 20 AND y < 20; }
step vacuum { VACUUM (INDEX_CLEANUP on) lots; }

permutation thin hold read_waits vacuum release

# The leaves that VACUUM left alone still spare their rows a fetch.
permutation thin_corner hold skip_waits vacuum release
