# The top-level Makefile runs this in a build folder.  It needs gpugist's headers, not its library.
PG_CONFIG ?= pg_config
HERE := $(dir $(firstword $(MAKEFILE_LIST)))

MODULE_big = gpugist_scene
OBJS = $(patsubst $(HERE)src/%.c,%.o,$(wildcard $(HERE)src/*.c))
EXTENSION = gpugist_scene
DATA = $(patsubst $(HERE)%,%,$(wildcard $(HERE)sql/gpugist_scene--*.sql))
EXTRA_CLEAN = $(OBJS:.o=.d)
# PGXS sets this itself only if the server too was built outside its source tree.
VPATH = $(HERE)
vpath %.c $(HERE)src

PG_CPPFLAGS = -I$(HERE)../include -I$(HERE)../gpu
# No fused multiply-add: the operators must round as the kernels do.
PG_CFLAGS = -ffp-contract=off -fno-math-errno -fno-semantic-interposition -Wno-declaration-after-statement \
	-MMD -MP $(if $(WERROR),-Werror)
SHLIB_LINK = -Wl,-Bsymbolic -lm

override with_llvm = no
PGXS := $(shell $(PG_CONFIG) --pgxs)
include $(PGXS)
include $(HERE)../tools/compiler.mk

-include $(OBJS:.o=.d)
