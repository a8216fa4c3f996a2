/* The injected library's entry point. */
#pragma once

/* The driver calls this inside cuInit(). Only the first call does anything. Whatever fails, it
 * returns 1, and the program goes on unrecorded. */
int InitializeInjection(void);
