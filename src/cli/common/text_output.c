#include "cli/common/text_output.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/warnings.h"

FILE *text_output(bool json)
{
    const char *path = getenv("WEIR_TEXT");

    if (!json || !path || !*path)
        return json ? NULL : stdout;

    FILE *file = fopen(path, "ae");

    if (!file)
        diagnostic_print("warning: cannot write the text to %s: %s", path, strerror(errno));
    return file;
}
