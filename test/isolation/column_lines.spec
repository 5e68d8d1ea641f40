# Between the listing of rows and the reading of their columns, pages gain rows, lose rows and are
# pruned.  They have unused lines and HOT redirects from the start.

setup { CALL refill(2000); DELETE FROM lots WHERE id % 3 = 0; }
setup { VACUUM (INDEX_CLEANUP on) lots; }
setup { UPDATE lots SET id = -id WHERE id % 7 = 0; }
setup { VACUUM (INDEX_CLEANUP on) lots; }

session reader
step read_waits { CALL judge('column'); }
step read_private_waits { CALL judge('column', rising => 'heap_pages_read'); }
step read { CALL judge(); }

session writer
step hold { SELECT pg_advisory_lock(1); }
step release { SELECT pg_advisory_unlock_all(); }
step renumber { UPDATE lots SET id = id + 5000 WHERE id % 5 = 0; }
step churn { UPDATE lots SET id = id + 1 WHERE id % 11 = 0; DELETE FROM lots WHERE id % 4 = 0; CALL scatter(300); }
step vacuum { VACUUM (INDEX_CLEANUP on, TRUNCATE off) lots; }

permutation hold read_waits churn vacuum release vacuum read

# The pages are not all-visible, and VACUUM moves their tuples.
permutation renumber hold read_private_waits churn vacuum release read
