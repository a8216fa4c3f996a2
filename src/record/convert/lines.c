#include "record/convert/lines.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/text.h"

/* Files, unlike pipes, need no reader while it runs. */
static int tool_run(const char *module, FILE *in, FILE *out)
{
    char *argv[] = {"addr2line", "-afiC", "-e", (char *)module, NULL};
    posix_spawn_file_actions_t actions;
    int failure = posix_spawn_file_actions_init(&actions);
    pid_t pid;

    if (failure)
        return failure;
    if (!(failure = posix_spawn_file_actions_adddup2(&actions, fileno(in), STDIN_FILENO)) &&
        !(failure = posix_spawn_file_actions_adddup2(&actions, fileno(out), STDOUT_FILENO)) &&
        !(failure =
              posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0)))
        failure = posix_spawnp(&pid, *argv, &actions, NULL, argv, environ);
    posix_spawn_file_actions_destroy(&actions);
    while (!failure && waitpid(pid, NULL, 0) < 0 && errno == EINTR)
        continue;
    return failure;
}

/* PLACE is "FILE:LINE", perhaps with a remark after it. Question marks stand for the unknown. */
static int line_fill(struct source_line *line, const char *function, const char *place,
                     struct names *names)
{
    const char *colon = strrchr(place, ':');

    line->function =
        *function == '?' ? 0 : names_add_bytes(names, function, strcspn(function, "\n"));
    line->line = colon ? (uint32_t)strtoul(colon + 1, NULL, 10) : 0;
    line->file = line->line ? names_add_bytes(names, place, (size_t)(colon - place)) : 0;
    return line->function == NONE || line->file == NONE ? ENOMEM : 0;
}

/* Each address is followed by a function and a place for each level of inlining, from the inside
 * out. */
static int answers_read(source_line_array *lines, uint32_t module, struct names *names, FILE *out)
{
    uint32_t asked = NONE, inner = NONE;
    char *function = NULL, *place = NULL;
    size_t rooms[2];
    int failure = 0;

    while (!failure && getline(&function, &rooms[0], out) > 0) {
        if (text_starts(function, "0x")) {
            for (asked++; asked < lines->count && lines->items[asked].module != module;)
                asked++;
            inner = NONE;
            continue;
        }
        if (asked >= lines->count || getline(&place, &rooms[1], out) <= 0)
            break;
        if (inner == NONE) {
            inner = asked;
        } else {
            array_push(lines, lines->items[asked]);
            inner = lines->items[inner].inlined_at = lines->count - 1;
            lines->items[inner].inlined_at = 0;
        }
        failure = line_fill(&lines->items[inner], function, place, names);
    }
    free(function);
    free(place);
    return failure;
}

int lines_resolve(source_line_array *lines, uint32_t module, struct names *names)
{
    FILE *in = tmpfile(), *out = tmpfile();
    int failure = in && out ? 0 : errno;

    if (in && out) {
        array_each (line, lines)
            if (line->module == module)
                fprintf(in, "%#" PRIx64 "\n", line->address);
        failure = fseek(in, 0, SEEK_SET) ? errno : tool_run(names_get(names, module), in, out);
        if (!failure)
            failure = fseek(out, 0, SEEK_SET) ? errno : answers_read(lines, module, names, out);
    }
    if (in)
        fclose(in);
    if (out)
        fclose(out);
    return failure;
}
