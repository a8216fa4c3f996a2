/* Reads CPython's frames from its memory, without the GIL and without running any of its code.
 *
 * Taking the GIL inside a CUDA call can deadlock the program, and costs more than the call. It is
 * also needless: only a thread itself changes its frames, and they keep their code alive. So a
 * thread may read its own frames directly. Those of another thread can vanish at any moment, and
 * are copied by the kernel, which reports a bad address instead of raising a signal. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>

#include "record/inject/python_lines.h"

enum python_support {
    PYTHON_ABSENT,
    PYTHON_UNKNOWN, /* a version or build whose frames cannot be read */
    PYTHON_KNOWN,
};

/* Looks for an interpreter in the process. Call it once, before anything else here. */
enum python_support python_attach(void);

/* The calling thread's PyThreadState; 0 if it has none, or the interpreter is not known. */
uintptr_t python_thread(void);

enum gil_state {
    GIL_UNKNOWN,
    GIL_RELEASED,
    GIL_HELD,
};

/* Whether THREAD, which may be 0, has the GIL just now. A FOREIGN one may even have ended. */
enum gil_state python_gil_state(uintptr_t thread, bool foreign);

/* A walk through a thread's frames, from the inside out. */
struct python_walk {
    uintptr_t next;
    bool foreign; /* the thread is not the calling one */
    bool failed;  /* something could not be read, so the frames so far are not a whole stack */

    /* Frames share their files, whose names cannot change while those run. */
    struct known_file {
        uintptr_t address;
        uint64_t hash;
    } files[8];
};

struct python_frame {
    uintptr_t code;
    uint64_t code_id;     /* differs for other code, even if that is at the same address */
    uint32_t instruction; /* the one that is running, in units of two bytes */
};

/* Zero it before its first use, and use it again. */
struct python_place {
    char file[PATH_MAX], function[256]; /* in UTF-8, and never empty */
    uint32_t line;                      /* 0 if the instruction has none */

    /* Generated code can have thousands of launches in one function. To read its line table only
     * once, the search for each goes on from where that for the one before ended. */
    struct line_search {
        uint64_t code_id;
        struct line_cursor cursor;
    } searches[64];
};

/* Adds VALUE to HASH. It runs for each frame at each call, so it is cheaper than hash_mix(). */
static inline uint64_t python_hash_add(uint64_t hash, uint64_t value)
{
    hash = (hash + value) * 0xbf58476d1ce4e5b9;
    return hash ^ hash >> 32;
}

/* Starts at the innermost frame of THREAD, which may be 0. A FOREIGN one may even have ended. */
struct python_walk python_walk_start(uintptr_t thread, bool foreign);

/* False at the end, or on failure. */
bool python_walk_next(struct python_walk *walk, struct python_frame *frame);

/* Names a FRAME of WALK. False if its code could not be read. */
bool python_frame_locate(struct python_walk *walk, const struct python_frame *frame,
                         struct python_place *place);
