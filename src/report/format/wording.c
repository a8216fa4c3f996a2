#include "report/format/wording.h"

#include <math.h>
#include <stdarg.h>
#include <stdlib.h>

#include "base/number.h"
#include "base/text.h"
#include "base/wrap.h"

struct shown share_show(double part, double whole)
{
    struct shown shown = {"0%"};

    if (part <= 0 || whole <= 0)
        return shown;

    double percent = 100 * part / whole;

    if (percent < 0.5 || (percent >= 99.5 && part < whole))
        snprintf(shown.text, sizeof shown.text, "%s", percent < 0.5 ? "<1%" : ">99%");
    else
        snprintf(shown.text, sizeof shown.text, "%.0f%%", percent);
    return shown;
}

struct shown amount_show(double amount)
{
    struct shown shown;

    snprintf(shown.text, sizeof shown.text, fabs(amount) < 100 ? "%.3g" : "%.0f", amount);
    return shown;
}

struct shown mean_show(double time_ns)
{
    /* A sum of absurd times may lie beyond what converts to an integer. */
    return time_ns ? duration_show(llround(fmax(fmin(time_ns, 9e18), -9e18))) : (struct shown){"-"};
}

void sentence_add(struct sentence *sentence, const char *format, ...)
{
    size_t room = sizeof sentence->text - sentence->length;
    va_list args;

    va_start(args, format);

    int length = vsnprintf(sentence->text + sentence->length, room, format, args);

    va_end(args);
    sentence->length += MIN((size_t)MAX(length, 0), room - 1);
}

void running_print(FILE *out, const char *label, int indent, const char *format, ...)
{
    va_list args;

    va_start(args, format);

    char *text = text_vformat(format, args);

    va_end(args);
    wrap_print(out, label, indent, text);
    free(text);
}
