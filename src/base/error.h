/* Errors travel up as values: a function that fails fills a `struct error` and returns -1 or NULL.
 * Only main() prints one and exits, unless memory runs out: see base/memory.h. */
#pragma once

/* The exit statuses of `weir`. */
enum status {
    STATUS_OK = 0,
    STATUS_FINDING = 1,   /* a race, a regression or a mismatch */
    STATUS_INPUT = 2,     /* bad usage or input */
    STATUS_MISSING = 3,   /* something is missing on this machine */
    STATUS_UNDECIDED = 4, /* a regression is neither shown nor ruled out */
};

/* The failures that some caller treats specially. Callers branch on the kind, and never on the
 * text, which is for people and may be reworded. */
enum error_kind {
    ERROR_OTHER,
    ERROR_NOT_A_PROFILE, /* a file is of another kind altogether, such as a log */
    ERROR_CAPTURE,       /* a capture cannot be loaded or run, though its trace is usable */
    ERROR_DEADLOCK,      /* a schedule cannot finish */
};

/* Zero means no error. The text names the file, the cause and, when known, the remedy. */
struct error {
    enum status status;
    enum error_kind kind;
    char text[2048];
};

/* Fills ERR, unless it holds an error already: the first cause is kept. A nonzero ERRNUM is
 * described after the text. Callers use the macros below. */
void error_fill_kind(struct error *err, enum status status, enum error_kind kind, int errnum,
                     const char *format, ...) __attribute__((format(printf, 5, 6)));
#define error_fill(err, status, errnum, ...)                                                       \
    error_fill_kind(err, status, ERROR_OTHER, errnum, __VA_ARGS__)

/* Puts "CONTEXT: " before the text of ERR, which keeps its status and kind. */
void error_prefix(struct error *err, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Gives the macros a value that the static analyser sees and the compiler lets callers ignore. */
static inline int error_result(void)
{
    return -1;
}

/* Each fills ERR and yields -1, for `return error_set(...)`. */
#define error_set(err, status, ...) (error_fill(err, status, 0, __VA_ARGS__), error_result())
#define error_set_kind(err, status, kind, ...)                                                     \
    (error_fill_kind(err, status, kind, 0, __VA_ARGS__), error_result())
#define error_prefix_kind(err, new_kind, ...)                                                      \
    ((err)->kind = (new_kind), error_prefix(err, __VA_ARGS__))
#define error_system(err, errnum, ...)                                                             \
    (error_fill(err, STATUS_INPUT, errnum, __VA_ARGS__), error_result())
#define error_pass(err, cause)                                                                     \
    error_set_kind(err, (cause)->status, (cause)->kind, "%s", (cause)->text)
#define error_memory(err) error_set(err, STATUS_MISSING, "out of memory")
