#ifndef GG_SETTINGS_H
#define GG_SETTINGS_H

extern void settings_define(void);

#endif
