# Write skew: the reader reads lots and writes notes, and the writer does the reverse.

setup { CALL refill(1000); }
setup { VACUUM lots; }
setup { SELECT gpugist.prewarm('lots'); }

session reader
setup { BEGIN ISOLATION LEVEL SERIALIZABLE; }
step read { SELECT FROM batched_answer('none', 'probes'); }
step read_waits { SELECT FROM batched_answer('page', 'probes'); }
step note { INSERT INTO notes VALUES (1); COMMIT; }

session writer
setup { BEGIN ISOLATION LEVEL SERIALIZABLE; }
step look { SELECT count(*) FROM notes; }
step insert { INSERT INTO lots VALUES (0, 41, 41); }
step insert_conflicts { INSERT INTO lots VALUES (0, 41, 41); }
step delete_conflicts { DELETE FROM lots WHERE id = 1; }
step commit_conflicts { COMMIT; }
teardown { ABORT; }

session other
step hold { SELECT pg_advisory_lock(2); }
step release { SELECT pg_advisory_unlock_all(); }
step split { CALL scatter(1000); }

permutation look read note insert_conflicts

# The row's heap page was skipped, or read as one that is visible to all.
permutation look read note delete_conflicts

# The insert goes to a leaf that the batch has yet to read.
permutation look hold read_waits insert release note commit_conflicts

# It goes to a leaf that was split off while the batch ran.
permutation look hold read_waits split release note insert_conflicts
