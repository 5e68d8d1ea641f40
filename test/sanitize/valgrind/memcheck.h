/*
 * ASan knows malloc() but not palloc().  Built with USE_VALGRIND, PostgreSQL reports the bounds of
 * each chunk and each unpinned buffer through these macros, which pass them on to ASan instead.
 */
#ifndef GG_MEMCHECK_H
#define GG_MEMCHECK_H

#include <sanitizer/asan_interface.h>

#define VALGRIND_MAKE_MEM_NOACCESS(address, size) __asan_poison_memory_region(address, size)
#define VALGRIND_MAKE_MEM_DEFINED(address, size) __asan_unpoison_memory_region(address, size)
#define VALGRIND_MAKE_MEM_UNDEFINED VALGRIND_MAKE_MEM_DEFINED
#define VALGRIND_MEMPOOL_ALLOC(pool, address, size) VALGRIND_MAKE_MEM_DEFINED(address, size)
#define VALGRIND_MEMPOOL_CHANGE(pool, old, address, size) VALGRIND_MAKE_MEM_DEFINED(address, size)

/* A server with assertions poisons a chunk as it wipes it. */
#define VALGRIND_MEMPOOL_FREE(...) ((void) 0)
#define VALGRIND_CREATE_MEMPOOL(...) ((void) 0)
#define VALGRIND_DESTROY_MEMPOOL(...) ((void) 0)
#define VALGRIND_CHECK_MEM_IS_DEFINED(...) ((void) 0)

#endif
