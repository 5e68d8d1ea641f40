# A running batch keeps its images, and one that finds the cache full of those does not wait.

setup { CALL refill(2000); }

session reader
step read_waits { CALL judge('page'); }
step read_privately { CALL judge(rising => 'private_images'); }

session hog
setup { SET work_mem = '64MB'; SET gpugist.inject_pause = map; }
step pin_all_waits { SELECT count(b.b) FROM windows w JOIN boxes b ON b.b && w.b; }

session writer
step hold_among_leaves { SELECT pg_advisory_lock(8); }
step hold_at_end { SELECT pg_advisory_lock(1); }
step release { SELECT pg_advisory_unlock_all(); }
step evict { SELECT gpugist.prewarm('boxes') FROM generate_series(1, 2); }

permutation hold_among_leaves read_waits evict release
permutation hold_at_end pin_all_waits read_privately release
