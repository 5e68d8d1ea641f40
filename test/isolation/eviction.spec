# Between two batches of a scan, pages split and their images are evicted.

setup { CALL refill(2000); }
setup { VACUUM lots; }

session reader
setup { SET gpugist.batch_size = 35; }
step read_waits { CALL judge('heap'); }

session writer
step hold { SELECT pg_advisory_lock(1); }
step release { SELECT pg_advisory_unlock_all(); }
step shrink { CALL refill(150); }
step split { CALL scatter(2000); }
step evict { SELECT gpugist.prewarm('boxes') FROM generate_series(1, 2); }

permutation hold read_waits split evict release

# The root was a leaf.
permutation shrink hold read_waits split evict release
