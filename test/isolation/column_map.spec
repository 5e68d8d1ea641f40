# A cached directory meets pages that have changed.  Only their bits or the map's LSN show it.

setup { CALL refill(2000); }
setup { VACUUM lots; }

session reader
step read { CALL judge(); }
step read_waits { CALL judge('run', rising => 'column_images_found'); }

session writer
step hold { SELECT pg_advisory_lock(1); }
step release { SELECT pg_advisory_unlock_all(); }
step thin { DELETE FROM lots WHERE id % 3 = 0 AND id < 900; }
step vacuum { VACUUM (INDEX_CLEANUP on, TRUNCATE off) lots; }

# The bits are clear, and the map has its old LSN.
permutation read thin read

# The bits are set again.
permutation read thin vacuum read

# The rows go after the bits were read.  That scan may still use the images, and the next may not.
permutation read hold read_waits thin vacuum release vacuum read
