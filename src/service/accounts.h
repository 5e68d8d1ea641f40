/* What a role uses of the cache or of a service is counted in an account, which it may share. */
#ifndef GG_ACCOUNTS_H
#define GG_ACCOUNTS_H

#include <stdint.h>

#define ROLE_ACCOUNTS 1021

static inline uint16_t
role_account(uint32_t role)
{
	return role % ROLE_ACCOUNTS;
}

#endif
