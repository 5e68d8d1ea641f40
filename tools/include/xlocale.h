/* glibc has merged this into locale.h; see tools/compiler.mk. */
