# Include this after PGXS.  A server from conda-forge names a compiler that only its builder had,
# with warnings that ours may not know, and a header that its C library had and ours has dropped.
# Its PGXS also lacks the line that finds sources from another folder.
ifeq ($(shell command -v $(firstword $(CC))),)
CC = cc
CXX = c++
VPATH = $(srcdir)
override CFLAGS := $(filter-out -Wmissing-variable-declarations,$(CFLAGS))
override CPPFLAGS := $(CPPFLAGS) -idirafter $(dir $(lastword $(MAKEFILE_LIST)))include
endif
