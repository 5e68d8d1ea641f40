# All that is built without PostgreSQL's headers: the service, its back ends, unit tests and benchmarks.

NVCC ?= $(firstword $(shell command -v nvcc) $(wildcard /usr/local/cuda/bin/nvcc))
# Machine code for these, and PTX for the first, which the driver compiles for any later GPU.
CUDA_ARCHS ?= $(shell tools/cuda-archs $(NVCC))
WITH_CUDA ?= $(if $(NVCC),yes,no)
ifndef WITH_OPENCL
WITH_OPENCL := $(shell echo 'int main(void) { return clFlush(0); }' | $(CC) -x c - -w \
	-DCL_TARGET_OPENCL_VERSION=120 -include CL/cl.h -lOpenCL -o /dev/null 2>/dev/null && echo yes || echo no)
endif

PLAIN_FLAGS = -O2 -g -fPIC -D_GNU_SOURCE -Wall -Wextra -Wno-unused-parameter -Wno-missing-field-initializers \
	$(COMMON_CFLAGS) $(INCLUDES) $(EXTRA_FLAGS)
plain = $(patsubst %,build/%.o,$(basename $(wildcard $(1))))

ENGINE = $(call plain,src/engine/*.c)
SCHEDULER = $(call plain,src/scheduler/*.c)
RUNNER = $(filter-out %/main.o %/server.o,$(call plain,src/service/*.c)) $(ENGINE)
RUNTIME_FOLDER = $(DESTDIR)$(pkglibdir)/gpugist-runtime
RUNTIME = build/gpugist-service $(if $(filter yes,$(WITH_CUDA)),build/cuda.so) \
	$(if $(filter yes,$(WITH_OPENCL)),build/opencl.so)
KERNELS = include/gpugist/box.h $(wildcard gpu/*.h gpu/kernels/*.h)
UNIT_TESTS = $(patsubst test/unit/%.c,build/%,$(wildcard test/unit/test_*.c))

build/%.o: %.c
	@mkdir -p $(@D)
	$(CC) -std=gnu11 $(PLAIN_FLAGS) $(LANE_FLAGS) -c $< -o $@

# The unit tests have their own objects, with the assertions of src/engine/asserts.h.
checked = $(1:.o=.checked.o)
build/%.checked.o: %.c
	@mkdir -p $(@D)
	$(CC) -std=gnu11 $(PLAIN_FLAGS) $(LANE_FLAGS) -DGG_ASSERTS -c $< -o $@

build/%.o: %.cpp
	@mkdir -p $(@D)
	$(CXX) -std=c++17 $(PLAIN_FLAGS) -O3 -DNDEBUG -c $< -o $@

# The service traverses nothing on the CPU, so it goes without those loops, which are slow to compile.
build/gpugist-service: $(call plain,src/service/*.c $(patsubst %,src/engine/%.c,arena edge_index image jobs order))
	$(CC) $(EXTRA_FLAGS) $^ -o $@ -ldl -lm

build/gpu/opencl/backend.o: $(KERNELS)
build/opencl.so: $(call plain,gpu/opencl/*.c)
	$(CC) $(EXTRA_FLAGS) -shared $^ -o $@ -lOpenCL

CUDA_FLAGS = -O2 -std=c++17 -lineinfo --fmad=false -Xcompiler -fPIC,-fvisibility=hidden $(INCLUDES) \
	$(if $(WERROR),-Werror all-warnings) $(foreach arch,$(CUDA_ARCHS),-gencode arch=compute_$(arch),code=sm_$(arch)) \
	-gencode arch=compute_$(firstword $(CUDA_ARCHS)),code=compute_$(firstword $(CUDA_ARCHS))
build/cuda.so: gpu/cuda/backend.cu gpu/cuda/capability.h $(KERNELS)
	@mkdir -p $(@D)
	$(NVCC) $(CUDA_FLAGS) -shared $< -o $@

$(UNIT_TESTS): build/%: build/test/unit/%.checked.o $(call plain,test/support/*.c) \
		$(call checked,$(RUNNER) $(SCHEDULER))
	$(CC) $(EXTRA_FLAGS) $^ -o $@ -lcmocka -ldl -lm

ENGINE_BENCH = $(call plain,bench/engine/*.c bench/engine/*.cpp test/support/*.c) $(RUNNER) $(SCHEDULER)
build/engine-bench: $(ENGINE_BENCH)
	$(CXX) $(EXTRA_FLAGS) $^ -o $@ -ldl -lm -pthread

build/simulator: $(call plain,bench/simulator/*.c test/support/random.c src/engine/jobs.c) $(SCHEDULER)
	$(CC) $(EXTRA_FLAGS) $^ -o $@ -lm

build/test/mock/twin.so: build/test/mock/twin.o
	$(CC) $(EXTRA_FLAGS) -shared -Wl,-Bsymbolic $^ -o $@ -ldl

# It is preloaded into every program of a server, so it goes without EXTRA_FLAGS' sanitizers.
build/test/mock/platforms.so: test/mock/platforms.c
	@mkdir -p $(@D)
	$(CC) -fPIC -shared $< -o $@ -ldl

build/test/%.o build/bench/%.o: INCLUDES += -Itest

.PHONY: runtime install-runtime uninstall-runtime unit-tests
all: runtime
runtime: $(RUNTIME)
	@echo "gpugist back ends: CPU yes, CUDA $(WITH_CUDA), OpenCL $(WITH_OPENCL)"

unit-tests: $(UNIT_TESTS) $(RUNTIME) build/test/mock/twin.so \
	$(if $(filter yes,$(WITH_OPENCL)),build/test/mock/platforms.so)

install: install-runtime
install-runtime: runtime
	$(MKDIR_P) '$(RUNTIME_FOLDER)'
	$(INSTALL_PROGRAM) $(RUNTIME) '$(RUNTIME_FOLDER)'

uninstall: uninstall-runtime
uninstall-runtime:
	rm -rf '$(RUNTIME_FOLDER)'

-include $(shell find build -name '*.d' 2>/dev/null)
