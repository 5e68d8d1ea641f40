# Rows that a split moves while a batch runs are found by the right link, and only once.

setup { CALL refill(2000); }
setup { VACUUM lots; }

session reader
step read_waits { CALL judge('page'); }

session writer
step hold_after_root { SELECT pg_advisory_lock(2); }
step hold_among_leaves { SELECT pg_advisory_lock(6); }
step release_after_root { SELECT pg_advisory_unlock(2); }
step release { SELECT pg_advisory_unlock_all(); }
step split { CALL scatter(2000); }

# Every leaf splits after its parent was read; those not yet read then split again.
permutation hold_after_root hold_among_leaves read_waits split release_after_root split release
