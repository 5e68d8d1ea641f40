# An adapter needs gpugist's headers, which `make install` puts beside the server's, and nothing else of it.
PG_CONFIG ?= pg_config
GPUGIST_HEADERS ?= $(shell $(PG_CONFIG) --includedir-server)/extension

MODULES = gpugist_ip4r
PG_CPPFLAGS = -I$(GPUGIST_HEADERS)
PG_CFLAGS = -Wno-declaration-after-statement $(if $(WERROR),-Werror)

PGXS := $(shell $(PG_CONFIG) --pgxs)
include $(PGXS)
