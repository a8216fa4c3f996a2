#include "gpu/phase.h"

#include <fcntl.h>
#include <stdbool.h>
#include <stdio.h>
#include <unistd.h>

#include "base/number.h"
#include "base/time.h"

#define QUIET_NS (500 * NS_PER_MS) /* a job that is over by then shows nothing */
#define INTERVAL_NS (100 * NS_PER_MS)
#define ERASE_LINE "\r\033[K"

static struct {
    int fd; /* stderr, as it was before any muting */
    bool logging, on_terminal;
    int64_t start_ns, next_ns;
    const char *doing;
} phases = {.fd = STDERR_FILENO};

void phases_log(void)
{
    phases.logging = true;
    phases.start_ns = time_now_ns();
}

static bool is_shown(void)
{
    return phases.on_terminal && time_now_ns() - phases.start_ns >= QUIET_NS;
}

void phase_enter(const char *doing)
{
    if (!phases.start_ns) {
        phases.start_ns = time_now_ns();
        phases.on_terminal = isatty(phases.fd);
    }
    phases.doing = doing;
    if (phases.logging)
        dprintf(phases.fd, "weir: %6.2f s: %s\n",
                (double)(time_now_ns() - phases.start_ns) / NS_PER_S, doing);
    else if (is_shown())
        dprintf(phases.fd, ERASE_LINE "weir: %s", doing);
}

void phase_progress(int64_t done, int64_t total)
{
    if (!is_shown() || time_now_ns() < phases.next_ns)
        return;
    phases.next_ns = time_now_ns() + INTERVAL_NS;
    dprintf(phases.fd, ERASE_LINE "weir: %s %.0f%%", phases.doing,
            100 * (double)done / (double)MAX(total, 1));
}

void phase_leave(void)
{
    if (phases.logging)
        phase_enter("done");
    else if (is_shown())
        dprintf(phases.fd, ERASE_LINE);
}

void phase_mute_kernels(void)
{
    int nowhere = phases.logging ? -1 : open("/dev/null", O_WRONLY | O_CLOEXEC);

    if (nowhere < 0)
        return;
    phases.fd = fcntl(phases.fd, F_DUPFD_CLOEXEC, 0);
    dup2(nowhere, STDOUT_FILENO);
    dup2(nowhere, STDERR_FILENO);
    close(nowhere);
}
