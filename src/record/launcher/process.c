#include "record/launcher/process.h"

#include <errno.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/array.h"

int process_spawn(pid_t *pid, const char *file, char *const *argv, char *const *variables,
                  const sigset_t *mask, bool stdout_to_stderr)
{
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    int failure = 0;

    posix_spawn_file_actions_init(&actions);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, mask);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
    if (stdout_to_stderr)
        failure = posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
    if (!failure)
        failure = posix_spawnp(pid, file, &actions, &attributes, argv, variables);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return failure;
}

static sigset_t signals_held(void)
{
    static const int held[] = {SIGHUP,  SIGINT,  SIGQUIT,  SIGABRT, SIGUSR1, SIGUSR2,
                               SIGALRM, SIGTERM, SIGWINCH, SIGCHLD, SIGPIPE};
    sigset_t mask;

    sigemptyset(&mask);
    for (size_t i = 0; i < LENGTH(held); i++)
        sigaddset(&mask, held[i]);
    return mask;
}

void program_prepare(struct program *program)
{
    sigset_t mask = signals_held();

    *program = (struct program){.signals = -1};
    signal(SIGCHLD, SIG_DFL); /* where it is ignored, the program's status would be lost */
    sigprocmask(SIG_BLOCK, &mask, &program->old_mask);
}

int program_start(struct program *program, char *const *argv, struct error *err)
{
    sigset_t mask = signals_held(), early;

    sigpending(&early);
    program->signals = signalfd(-1, &mask, SFD_NONBLOCK | SFD_CLOEXEC);

    int failure = program->signals < 0
                      ? errno
                      : process_spawn(&program->pid, *argv, argv, environ, &program->old_mask,
                                      program->stdout_to_stderr);

    if (failure)
        return error_system(err, failure, "cannot run %s", argv[0]);
    /* A Ctrl-C that came before the program did has not reached it. */
    if (sigismember(&early, SIGINT))
        kill(program->pid, SIGINT);
    return 0;
}

void programs_attend(struct program *programs, size_t count)
{
    struct signalfd_siginfo info;

    /* What the terminal sends reaches the whole group, and so a program has it already. */
    while (read(programs->signals, &info, sizeof info) == sizeof info)
        for (const struct program *program = programs; program < programs + count; program++)
            if (!program->ended && info.ssi_code <= SI_USER && (pid_t)info.ssi_pid != getpid() &&
                (pid_t)info.ssi_pid != program->pid)
                kill(program->pid, (int)info.ssi_signo);
    for (struct program *program = programs; program < programs + count; program++)
        if (!program->ended)
            program->ended = waitpid(program->pid, &program->wait_status, WNOHANG) == program->pid;
}

void program_attend(struct program *program)
{
    programs_attend(program, 1);
}

void program_release(struct program *program)
{
    if (program->signals >= 0) {
        if (program->ended)
            program_attend(program);
        close(program->signals);
    }
    sigprocmask(SIG_SETMASK, &program->old_mask, NULL);
}

/* Reads the two fields after the command's name, which may itself hold any character. */
static bool status_read(pid_t pid, char *state, pid_t *parent)
{
    char text[512];

    snprintf(text, sizeof text, "/proc/%d/stat", pid);

    FILE *file = fopen(text, "re");

    if (!file)
        return false;
    text[fread(text, 1, sizeof text - 1, file)] = '\0';
    fclose(file);

    const char *fields = strrchr(text, ')');

    if (!fields || strlen(fields) < strlen(") S 1"))
        return false;
    *state = fields[2];
    *parent = (pid_t)strtol(fields + 3, NULL, 10);
    return true;
}

bool process_lives(pid_t pid)
{
    char state;
    pid_t parent;

    return status_read(pid, &state, &parent) && state != 'Z' && state != 'X';
}

bool process_sleeps(pid_t pid)
{
    char state;
    pid_t parent;

    return status_read(pid, &state, &parent) && state == 'S';
}

pid_t process_parent(pid_t pid)
{
    char state;
    pid_t parent;

    return status_read(pid, &state, &parent) ? parent : 0;
}
