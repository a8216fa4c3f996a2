/* C++ symbols as their source spells them. */
#pragma once

#include "base/names.h"

/* Adds SYMBOL to NAMES, demangled if it is a mangled name of at most 16 KB. Returns its index, or
 * NONE when out of memory, since the injected library uses it too. */
uint32_t names_add_demangled(struct names *names, const char *symbol);
