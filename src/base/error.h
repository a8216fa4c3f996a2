/* Errors travel up as values: a function that fails fills a `struct error` and returns -1 or NULL.
 * Only main() prints one and exits. */
#pragma once

/* The exit statuses of `weir`. */
enum status {
    STATUS_OK = 0,
    STATUS_FINDING = 1, /* a race, a regression or a mismatch */
    STATUS_INPUT = 2,   /* bad usage or input */
    STATUS_MISSING = 3, /* something is missing on this machine */
};

/* Zero means no error. The text names the file, the cause and, when known, the remedy. */
struct error {
    enum status status;
    char text[2048];
};

/* Fills ERR, unless it holds an error already: the first cause is kept. A nonzero ERRNUM is
 * described after the text. Callers use the macros below. */
void error_fill(struct error *err, enum status status, int errnum, const char *format, ...)
    __attribute__((format(printf, 4, 5)));

/* Puts "CONTEXT: " before the text of ERR. */
void error_prefix(struct error *err, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Gives the macros a value that the static analyser sees and the compiler lets callers ignore. */
static inline int error_result(void)
{
    return -1;
}

/* Each fills ERR and yields -1, for `return error_set(...)`. */
#define error_set(err, status, ...) (error_fill(err, status, 0, __VA_ARGS__), error_result())
#define error_system(err, errnum, ...)                                                             \
    (error_fill(err, STATUS_INPUT, errnum, __VA_ARGS__), error_result())
#define error_pass(err, cause) error_set(err, (cause)->status, "%s", (cause)->text)
#define error_memory(err) error_set(err, STATUS_MISSING, "out of memory")
