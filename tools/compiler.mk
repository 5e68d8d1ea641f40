# Include this after PGXS.  A server from conda-forge names a compiler that only its builder had,
# with warnings that ours may not know, and a header that its C library had and ours has dropped.
ifeq ($(shell command -v $(firstword $(CC))),)
CC = cc
CXX = c++
override CFLAGS := $(filter-out -Wmissing-variable-declarations,$(CFLAGS))
override CPPFLAGS := $(CPPFLAGS) -idirafter $(dir $(lastword $(MAKEFILE_LIST)))include
endif
