#include "base/progress.h"

#include <string.h>
#include <unistd.h>

#include "base/number.h"
#include "base/text.h"
#include "base/time.h"

#define QUIET_NS (500 * NS_PER_MS)
#define INTERVAL_NS (100 * NS_PER_MS)
#define ERASE_LINE "\r\033[K"

struct progress progress_new(void)
{
    return (struct progress){.verb = "reading",
                             .what = "",
                             .next_ns = time_now_ns() + QUIET_NS,
                             .enabled = isatty(STDERR_FILENO)};
}

/* The line is kept short, as one that wraps cannot be erased. */
static void line_show(struct progress *progress, const char *verb, const char *amount)
{
    const char *slash = strrchr(progress->what, '/');
    char line[96];

    snprintf(line, sizeof line, "weir: %s %.48s %s", verb, slash ? slash + 1 : progress->what,
             amount);
    fputs(ERASE_LINE, stderr);
    text_print(stderr, line);
    progress->shown = true;
    progress->next_ns = time_now_ns() + INTERVAL_NS;
}

void progress_update(struct progress *progress, int64_t done, int64_t total)
{
    if (!progress || !progress->enabled || time_now_ns() < progress->next_ns)
        return;

    struct shown amount = size_show(done);

    if (total > 0)
        snprintf(amount.text, sizeof amount.text, "%.0f%%", 100.0 * MIN(done, total) / total);
    line_show(progress, progress->verb, amount.text);
}

void progress_stage(struct progress *progress, const char *stage)
{
    if (progress && progress->enabled && (progress->shown || time_now_ns() >= progress->next_ns))
        line_show(progress, stage, "");
}

void progress_clear(struct progress *progress)
{
    if (progress->shown)
        fputs(ERASE_LINE, stderr);
    progress->shown = false;
}
