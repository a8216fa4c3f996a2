#pragma once

#include <stdbool.h>

/* Whether libc.c sees the program's input and output however the program finds those functions. */
bool libc_is_redirected(void);
