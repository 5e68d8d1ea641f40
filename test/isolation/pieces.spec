# One probe has more hits than fit, so its search stops and goes on.  Meanwhile it has no pins, and
# pages split and their images are evicted.

setup { CALL refill(6000); }

session reader
setup { SET work_mem = '256kB'; }
step read_waits { CALL judge('heap'); }

session writer
step hold { SELECT pg_advisory_lock(1); }
step release { SELECT pg_advisory_unlock_all(); }
step split { CALL scatter(3000); }
step evict { SELECT gpugist.prewarm('boxes') FROM generate_series(1, 2); }

permutation hold read_waits split evict release
