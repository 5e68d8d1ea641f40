# Pages change between the reading of their bits and the listing of their rows.

setup { CALL refill(2000); DELETE FROM lots WHERE id % 3 = 0; }
setup { VACUUM (INDEX_CLEANUP on) lots; }

session reader
step read_waits { CALL judge('run', rising => 'heap_pages_read'); }
step read { CALL judge(); }

session writer
step hold { SELECT pg_advisory_lock(1); }
step release { SELECT pg_advisory_unlock_all(); }
step add { CALL scatter(100); }
step move { BEGIN; UPDATE lots SET x = 80 - x WHERE id < 300; }
step abort { ABORT; }

permutation hold read_waits add release read
permutation hold read_waits move release read abort read
