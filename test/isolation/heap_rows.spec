# After a batch has its hits, their rows are deleted, or their lines go to other rows.

setup { CALL refill(2000); }
setup { VACUUM lots; }
setup { DELETE FROM lots WHERE id % 3 = 0 AND id < 1000; }

session reader
step read_waits { CALL judge('heap'); }

session writer
step hold { SELECT pg_advisory_lock(1); }
step release { SELECT pg_advisory_unlock_all(); }
step vacuum { VACUUM (INDEX_CLEANUP on, TRUNCATE off) lots; }
step insert { CALL scatter(700); }
step update { UPDATE lots SET id = -id WHERE id % 5 = 0; }
step delete { DELETE FROM lots WHERE id % 7 = 0; }

permutation hold read_waits vacuum update insert delete vacuum release
