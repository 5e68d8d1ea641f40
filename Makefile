# make, make install: as with any PGXS extension.  WITH_CUDA=no and WITH_OPENCL=no leave a back end out.
# make demo, bench, render, test, test-upstream: install what they need and run in a throwaway cluster.  See README.md.
# make dist, make deb: package the last commit, into build/.

PG_CONFIG ?= pg_config
# The distribution's own, which sees the packages that tools/setup installs.
PYTHON ?= /usr/bin/python3
export PG_CONFIG PYTHON

# These may have to install PostgreSQL, or need none, so they cannot wait for PGXS.
# make passes SIGTERM only to its own child, hence `exec`.
TASKS = demo bench render test test-upstream dist deb
ifneq ($(filter $(TASKS),$(MAKECMDGOALS)),)
.PHONY: $(TASKS)
demo:
	@tools/setup demo
	@exec tools/sandbox $(PYTHON) bench/demo.py $(if $(DATA),--data '$(DATA)') $(if $(DEVICE),--device '$(DEVICE)')
bench:
	@echo "The quick size takes under five minutes on one idle core, after installing.  SIZE=full takes hours."
	@tools/setup demo libboost-dev libembree-dev python3-matplotlib python3-numpy python3-venv
	@MAKEFLAGS= $(MAKE) -s --no-print-directory -j"$$(nproc)" build/engine-bench
	@exec tools/sandbox $(PYTHON) bench/run.py --peers "$$(tools/peers)" $(if $(SIZE),--size '$(SIZE)') \
		$(if $(DATA),--data '$(DATA)') $(if $(DEVICE),--devices '$(DEVICE)') $(if $(CORES),--cores '$(CORES)')
render:
	@tools/setup demo python3-numpy python3-pandas python3-pil python3-tinyobjloader
	@exec tools/sandbox $(PYTHON) tools/render.py $(if $(MESH),--mesh '$(MESH)') $(if $(DEVICE),--device '$(DEVICE)') \
		$(if $(PICTURE),--picture '$(PICTURE)')
test:
	@tools/setup test
	@exec tools/sandbox test/run $(TESTS)
test-upstream:
	@tools/setup test
	@exec tools/sandbox $(PYTHON) test/upstream/run.py $(if $(DEVICE),--device '$(DEVICE)') $(SUITES)

RELEASE = gpugist-$(shell sed -n 's/^  "version": "\(.*\)",$$/\1/p' META.json)
dist:
	@mkdir -p build
	git archive --prefix=$(RELEASE)/ -o build/$(RELEASE).zip HEAD
deb:
	@tools/setup deb
	rm -rf build/$(RELEASE)
	git archive --prefix=build/$(RELEASE)/ HEAD | tar -x
	cd build/$(RELEASE) && pg_buildext updatecontrol && dpkg-buildpackage --build=binary --no-sign
else

# The engine is compiled here with the server's flags, for their hardening, and again for the service.
ROOMS = admin advice planner executor fused refine search dispatch columns tree table common opclass device scheduler engine

# Each build of PostgreSQL has its own folder of objects.
SERVER_BUILD := build/server-$(firstword $(shell $(PG_CONFIG) --version --configure | cksum))

MODULE_big = gpugist
OBJS = $(patsubst %.c,$(SERVER_BUILD)/%.o,$(foreach room,$(ROOMS),$(wildcard src/$(room)/*.c)))
EXTENSION = gpugist
DATA = $(wildcard sql/gpugist--*.sql)
HEADERS = $(wildcard include/gpugist/*.h)
EXTRA_CLEAN = build

INCLUDES = -Iinclude -Igpu -Isrc
# No fused multiply-add: it would change what exact tests say.  The next three let lane loops vectorize.
COMMON_CFLAGS = -ffp-contract=off -ftree-vectorize -fno-trapping-math -fno-math-errno -MMD -MP $(if $(WERROR),-Werror)
PG_CPPFLAGS = $(INCLUDES)
PG_CFLAGS = $(COMMON_CFLAGS) -Wno-declaration-after-statement -fno-semantic-interposition
SHLIB_LINK = -Wl,--version-script=src/exports.map -ldl -lm

override with_llvm = no
PGXS := $(shell $(PG_CONFIG) --pgxs)
ifeq ($(wildcard $(PGXS)),)
$(error PostgreSQL's build files were not found with "$(PG_CONFIG)": install its development package, or set PG_CONFIG)
endif
include $(PGXS)
include tools/compiler.mk
include tools/standalone.mk
include scene/scene.mk

# From GCC 13 on, these passes put branches into lane loops, which then stay scalar and take several times as long.
build/src/engine/%.o $(SERVER_BUILD)/src/engine/%.o: LANE_FLAGS := \
	$(shell [ "$$(echo __GNUC__ | $(CC) -E -P -)" -ge 13 ] && echo -fno-thread-jumps -fno-tree-pre)

$(SERVER_BUILD)/%.o: %.c
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(CPPFLAGS) $(LANE_FLAGS) -c $< -o $@

# Changes when the server does, so that what has one name for all servers is made again.
build/server: FORCE
	@mkdir -p $(@D)
	@[ "$$(cat $@ 2>/dev/null)" = $(SERVER_BUILD) ] || echo $(SERVER_BUILD) >$@
.PHONY: FORCE
$(shlib) build/fuzz.so: build/server

# Preloaded, this starts ASan before the server's libraries, one of which would deadlock with it.
build/asan-first.so:
	@mkdir -p $(@D)
	echo 'int first;' | $(CC) -x c - -fPIC -shared -fsanitize=address -Wl,-z,initfirst -o $@

# The adapters and the preparing of geometries under sanitizers, for the tests.  The rest of the engine is only linked.
FUZZED = tree/page tree/root refine/packing refine/record $(addprefix engine/,cpu_geometry cpu_relate cpu_sphere \
	cpu_validity edge_index edge_index_float64 geometry grid image sphere wide_image)
build/fuzz.so: $(addprefix test/fuzz/,decoders.c values.c spoiling.h) $(wildcard src/opclass/*.[ch]) $(FUZZED:%=src/%.c) \
		$(filter-out $(FUZZED:%=$(SERVER_BUILD)/src/%.o),$(filter $(SERVER_BUILD)/src/engine/%,$(OBJS))) $(KERNELS)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(CPPFLAGS) -O1 -fPIC -shared -Wl,-Bsymbolic -fsanitize=address,undefined $(filter %.c %.o,$^) -o $@
endif
