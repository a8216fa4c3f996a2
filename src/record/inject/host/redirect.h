/* Makes a loaded library's symbols stand for other functions.
 *
 * Preloading does not reach a program that asks a library itself for a function, as ctypes does,
 * nor a library that is loaded with RTLD_DEEPBIND. Both get what the library's symbol table says.
 */
#pragma once

/* From now on, each name under which a library exports FUNCTION resolves to REPLACEMENT. What has
 * been bound already stays so. Call it before the program has threads. Returns -1 if the table
 * cannot be written. */
int symbol_redirect(void *function, void *replacement);
