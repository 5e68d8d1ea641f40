# A scan has a directory and one column's image, and the cache is swept while it reads another.

setup { CALL refill(2000); }
setup { VACUUM lots; }

session reader
step read_waits { CALL judge('column', rising => 'cache_evictions'); }

session sweeper
step hold { SELECT pg_advisory_lock(2); }
step release { SELECT pg_advisory_unlock_all(); }
step evict { SELECT gpugist.prewarm('boxes_b') FROM generate_series(1, 2); }

permutation hold read_waits evict release
