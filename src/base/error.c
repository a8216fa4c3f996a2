#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static void append(struct error *err, const char *text)
{
    size_t used = strlen(err->text);

    snprintf(err->text + used, sizeof err->text - used, ": %.*s", (int)sizeof err->text - 3, text);
}

void error_fill_kind(struct error *err, enum status status, enum error_kind kind, int errnum,
                     const char *format, ...)
{
    va_list args;

    if (err->status != STATUS_OK)
        return;
    err->status = status;
    err->kind = kind;
    va_start(args, format);
    vsnprintf(err->text, sizeof err->text, format, args);
    va_end(args);
    if (errnum)
        append(err, strerror(errnum));
}

void error_prefix(struct error *err, const char *format, ...)
{
    struct error cause = *err;
    va_list args;

    va_start(args, format);
    vsnprintf(err->text, sizeof err->text, format, args);
    va_end(args);
    append(err, cause.text);
}
