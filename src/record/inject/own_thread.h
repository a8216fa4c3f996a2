/* The recorder's own threads. */
#pragma once

/* Starts a detached thread that receives none of the program's signals. Returns 0 or an errno. */
int own_thread_start(void *(*run)(void *), const char *name);
