/* Finds the command, runs it, and turns its error into a message and an exit status. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"
#include "cli/common/cli.h"
#include "cli/common/restart.h"

static const struct subcommand {
    const char *name;
    command_function *run;
    const char *summary;
} commands[] = {
#define COMMAND(name, summary) {#name, cmd_##name, summary},
#include "cli/commands.def"
#undef COMMAND
    {0},
};

static void usage_print(FILE *out)
{
    fputs("Usage: weir COMMAND [OPTION...]\n"
          "What would happen to this CUDA program if its stream schedule were different?\n\n",
          out);
    for (const struct subcommand *command = commands; command->name; command++)
        fprintf(out, "  %-11s %s\n", command->name, command->summary);
    fputs("\n`weir COMMAND --help` gives a command's options and an example.\n", out);
}

static const struct subcommand *command_find(const char *name, struct error *err)
{
    const struct subcommand *nearest = NULL;
    size_t least = 3;

    for (const struct subcommand *command = commands; command->name; command++) {
        size_t distance = text_distance(name, command->name);

        if (!strcmp(name, command->name))
            return command;
        if (distance < least) {
            least = distance;
            nearest = command;
        }
    }
    if (nearest)
        error_set(err, STATUS_INPUT, "no command '%s': did you mean '%s'?", name, nearest->name);
    else
        error_set(err, STATUS_INPUT, "no command '%s': `weir --help` lists them", name);
    return NULL;
}

static int dispatch(int argc, char **argv, struct error *err)
{
    static char title[64];

    if (argc < 2) {
        usage_print(stderr);
        return STATUS_INPUT;
    }
    if (!strcmp(argv[1], "--help") || !strcmp(argv[1], "-h") || !strcmp(argv[1], "help")) {
        usage_print(stdout);
        return STATUS_OK;
    }
    if (!strcmp(argv[1], "--version")) {
        puts("weir " WEIR_VERSION);
        return STATUS_OK;
    }

    const struct subcommand *command = command_find(argv[1], err);

    if (!command)
        return -1;
    snprintf(title, sizeof title, "weir %s", command->name);
    argv[1] = title;
    if (argc == 3 && !strcmp(argv[2], "-h"))
        argv[2] = "--help";
    return command->run(argc - 1, argv + 1, err);
}

static void die_tidily(int number)
{
    outfile_abandon_all(); /* NOLINT(bugprone-signal-handler): it only unlinks */
    raise(number);
}

static void carry_on(int number)
{
    (void)number;
}

/* A signal that the caller ignores, as under nohup, stays ignored. */
static void signal_catch(int number, void (*handler)(int), int flags)
{
    struct sigaction old;

    if (!sigaction(number, NULL, &old) && old.sa_handler != SIG_IGN)
        sigaction(number, &(struct sigaction){.sa_handler = handler, .sa_flags = flags}, NULL);
}

static void signals_catch(void)
{
    static const int fatal[] = {SIGHUP, SIGINT, SIGQUIT, SIGPIPE, SIGTERM};

    for (size_t i = 0; i < LENGTH(fatal); i++)
        signal_catch(fatal[i], die_tidily, (int)SA_RESETHAND);
    /* The write then fails, and its error names the file. Programs that we run would inherit
     * SIG_IGN, but do not inherit a handler. */
    signal_catch(SIGXFSZ, carry_on, SA_RESTART);
}

/* An output would take the number of a stream that the caller closed, and with it our messages.
 * What stands in can be neither read nor written, and is not inherited. */
static void closed_streams_reserve(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_PATH | O_CLOEXEC) < 0)
            return;
}

/* Runs at exit, as argp exits by itself after --help. */
static void results_check(void)
{
    if (!fflush(stdout) && !ferror(stdout))
        return;
    diagnostic_print("cannot write the results: %s", strerror(errno));
    _exit(STATUS_INPUT);
}

int main(int argc, char **argv)
{
    struct error err = {0};
    char *words[argc + 1];

    cli_command_line = memcpy(words, argv, sizeof words);
    argp_err_exit_status = STATUS_INPUT;
    closed_streams_reserve();
    signals_catch();
    atexit(results_check);

    int status = dispatch(argc, argv, &err);

    if (status >= 0)
        return status;
    fflush(stdout);
    clearerr(stdout); /* the first error is the one to tell */
    diagnostic_print("%s", err.text);
    return err.status ? (int)err.status : STATUS_INPUT;
}
