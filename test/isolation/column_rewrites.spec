# Whatever replaces the file waits for a running scan, and the next scan meets no image of the old rows.

setup { CALL refill(2000); }
setup { VACUUM lots; }

session reader
step read { CALL judge(); }
step read_waits { CALL judge('column'); }

session writer
step mirror { UPDATE lots SET x = 80 - x; }
step cluster_waits { CLUSTER lots USING lots_k; }
step truncate_waits { CALL refill(2000); }
step vacuum { VACUUM lots; }

session holder
step hold { SELECT pg_advisory_lock(1); }
step release { SELECT pg_advisory_unlock_all(); }

permutation hold read_waits mirror cluster_waits release vacuum read
permutation hold read_waits truncate_waits release vacuum read
