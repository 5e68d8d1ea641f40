# A scan uses a cached image only if the page is still as it was imaged.

setup { CALL refill(2000); }

session reader
step read { CALL judge(); }
step read_waits { CALL judge('image'); }

session other
step other_read { CALL judge(); }

session writer
step hold { SELECT pg_advisory_lock(3); }
step release { SELECT pg_advisory_unlock_all(); }
step insert { CALL scatter(500); }
step thin { DELETE FROM lots WHERE id % 2 = 0; }
step nudge { UPDATE lots SET x = x + 1e-6 WHERE id % 10 = 1; }
step vacuum { VACUUM (INDEX_CLEANUP on) lots; }

# The image of a page's old version reaches the cache after that of its new one.
permutation hold read_waits insert other_read release read

# Leaves change, and keep their numbers of entries.
permutation thin vacuum read nudge vacuum read
