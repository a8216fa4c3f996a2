#include "cli/common/restart.h"

#include <stdio.h>
#include <unistd.h>

#include "base/number.h"
#include "base/outfile.h"
#include "gpu/room.h"

#define ENV_RESTARTS "WEIR_RESTARTS"

enum {
    RESTART_LIMIT = 8
};

char **cli_command_line;

int cli_make_room(const struct capture *capture, struct error *err)
{
    static bool checked; /* by a later call, the command may have done something */
    const char *text = getenv(ENV_RESTARTS);
    int64_t restarts = 0;
    char count[24];

    if (checked || (checked = room_is_free(capture)))
        return 0;
    if (!text || integer_parse(text, 0, RESTART_LIMIT - 1, &restarts)) {
        snprintf(count, sizeof count, "%d", (int)restarts + 1);
        outfile_abandon_all();
        if (!setenv(ENV_RESTARTS, count, 1))
            execv("/proc/self/exe", cli_command_line);
    }
    return error_set_kind(
        err, STATUS_MISSING, ERROR_CAPTURE,
        "the capture's addresses are taken in each new process; is the randomisation "
        "of addresses turned off?");
}
