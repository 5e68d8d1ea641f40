# Pages that are not all-visible have rows that are too new, too old, uncommitted and aborted.

setup { CALL refill(2000); }
setup { VACUUM lots; }

session reader
step read { CALL judge(rising => 'heap_pages_read'); }
step read_waits { CALL judge('run', rising => 'heap_pages_read'); }

session writer
step hold { SELECT pg_advisory_lock(1); }
step release { SELECT pg_advisory_unlock_all(); }
step begin { BEGIN; }
step move { UPDATE lots SET x = 80 - x WHERE id < 300; }
step commit { COMMIT; }
step abort { ABORT; }

permutation begin move read abort read
permutation begin move hold read_waits commit release read
