/* Sees the program's calls of a few driver functions without CUPTI: those that make or change an
 * executable graph, and those that make or end a context or make a texture.
 *
 * As this library is preloaded, it loads the driver and redirects those symbols, and also
 * cuGetProcAddress(), from which the CUDA runtime gets its functions. A program that links the
 * driver itself has its references bound by then, and gets no guard. */
#pragma once

#include <stdbool.h>

/* Called before each such call. If it returns false, a call that would change a node fails. */
typedef bool guard_callback(void);

/* False if this process has no guard. */
bool guard_attach(guard_callback *callback);

/* Whether any thread may be in such a call, and whether this one is. */
bool guard_is_entered(void);
bool guard_holds_caller(void);
