# A rebuild waits for a running batch, and the next scan meets no image of the old index.  A sorted
# build can give the new pages the LSNs and sizes of the old.

setup { CALL refill(1000); }

session reader
step read { CALL judge(); }
step read_waits { CALL judge('heap'); }

session builder
step mirror { UPDATE lots SET x = 80 - x; }
step reindex_waits { REINDEX INDEX CONCURRENTLY lots_k; }
step cluster_waits { CLUSTER lots USING lots_k; }
step truncate_waits { CALL refill(1000); }
step done { }

session holder
step hold { SELECT pg_advisory_lock(1); }
step release { SELECT pg_advisory_unlock_all(); }

permutation hold read_waits mirror reindex_waits release done read
permutation hold read_waits mirror cluster_waits release done read
permutation hold read_waits truncate_waits release done read
