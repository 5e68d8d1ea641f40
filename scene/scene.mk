# Has the top-level Makefile build and install gpugist_scene too.
SCENE_MAKE = $(MAKE) --no-print-directory -C $(SERVER_BUILD)/scene -f $(CURDIR)/scene/Makefile \
	PG_CONFIG='$(abspath $(shell command -v $(PG_CONFIG)))' $(if $(DESTDIR),DESTDIR='$(abspath $(DESTDIR))')

.PHONY: scene-all scene-install scene-uninstall
all: scene-all
install: scene-install
uninstall: scene-uninstall
scene-install: scene-all
scene-all scene-install scene-uninstall:
	@mkdir -p $(SERVER_BUILD)/scene
	+$(SCENE_MAKE) $(@:scene-%=%)

# Its types under sanitizers, for the tests.
build/scene-fuzz.so: test/fuzz/scene_input.c $(wildcard scene/src/*.[ch]) $(KERNELS) build/server
	$(CC) $(CFLAGS) $(CPPFLAGS) -Iscene/src -O0 -fPIC -shared -Wl,-Bsymbolic \
		-fsanitize=address,undefined,float-cast-overflow $(filter %.c,$^) -o $@

# The peer of the engine's rays, where it is installed.
build/engine-bench: $(filter /%,$(shell $(CC) -print-file-name=libembree3.so))
