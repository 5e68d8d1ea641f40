# Write skew: the reader reads lots and writes notes, and the writer does the reverse.

setup { CALL refill(1000); }
setup { VACUUM lots; }
setup { CALL judge(); }

session reader
setup { BEGIN ISOLATION LEVEL SERIALIZABLE; }
step read { SELECT FROM batched_answer('none', 'column_images_found'); }
step read_changed { SELECT FROM batched_answer('none', 'heap_pages_read'); }
step note { INSERT INTO notes VALUES (1); COMMIT; }

session writer
setup { BEGIN ISOLATION LEVEL SERIALIZABLE; }
step look { SELECT count(*) FROM notes; }
step insert { INSERT INTO lots VALUES (0, 41, 41); }
step delete { DELETE FROM lots WHERE id = 1; }
step insert_conflicts { INSERT INTO lots VALUES (0, 41, 41); }
step delete_conflicts { DELETE FROM lots WHERE id = 1; }
step commit_conflicts { COMMIT; }
teardown { ABORT; }

# The write finds the scan's lock.
permutation look read note insert_conflicts
permutation look read note delete_conflicts

# The scan finds the write.
permutation look insert read_changed note commit_conflicts
permutation look delete read_changed note commit_conflicts
