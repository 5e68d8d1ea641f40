/* The gpugist.* settings, which docs/reference.md lists. */
#ifndef GG_SETTINGS_H
#define GG_SETTINGS_H

/* Defines the settings.  Call it once, from _PG_init(). */
extern void settings_define(void);

#endif
