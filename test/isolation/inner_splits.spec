# The same as splits.spec, for the pages above the leaves.  Their keys must be wide, or they hold
# so many that filling them takes long.

setup { CALL refill(600); }

session reader
setup { SET work_mem = '64MB'; }
step read_waits { CALL judge('page'); }

session writer
step hold { SELECT pg_advisory_lock(2); }
step release { SELECT pg_advisory_unlock_all(); }
step split { CALL scatter(1200); }

permutation hold read_waits split release
