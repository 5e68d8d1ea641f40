# A scan has listed or compared the pages, which change before it caches a directory or a stamp.

setup { CALL refill(2000); }
setup { VACUUM lots; }

session reader
step read { CALL judge(); }
step list_waits { CALL judge('stamp'); }
step compare_waits { BEGIN ISOLATION LEVEL SERIALIZABLE; CALL judge('stamp', 'heap_pages_checked'); COMMIT; }

session writer
step hold { SELECT pg_advisory_lock(1); }
step release { SELECT pg_advisory_unlock_all(); }
step thin { DELETE FROM lots WHERE id % 3 = 0 AND id < 900; }
step vacuum { VACUUM (INDEX_CLEANUP on, TRUNCATE off) lots; }

permutation hold list_waits thin vacuum release vacuum read
permutation read hold compare_waits thin vacuum release vacuum read
