# Include this after PGXS, which gives the compiler and flags that the server was built with.

# A server from conda-forge names compilers that only its builder had.
ifeq ($(shell command -v $(firstword $(CC))),)
CC = cc
endif
ifeq ($(shell command -v $(firstword $(CXX))),)
CXX = c++
endif

# Any other compiler than the server's may not know all of its warnings.
cc_rejects = $(shell $(CC) -Werror -Wall $(1) -fsyntax-only -x c /dev/null 2>/dev/null || echo $(1))
UNKNOWN_WARNINGS := $(foreach flag,$(call cc_rejects,$(filter -W%,$(CFLAGS))),$(call cc_rejects,$(flag)))
override CFLAGS := $(filter-out $(UNKNOWN_WARNINGS),$(CFLAGS))

# Stand-ins for headers that the server's C library had and ours has dropped.
override CPPFLAGS := $(CPPFLAGS) -idirafter $(dir $(lastword $(MAKEFILE_LIST)))include
