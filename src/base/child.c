#include "base/child.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/array.h"
#include "base/memory.h"
#include "base/time.h"

/* Starting the driver can take tens of seconds on a node with many GPUs. */
#define DEFAULT_GRACE_NS (60 * NS_PER_S)

enum {
    TICK_MS = 50,
    /* Holds the size of a mapping, and keeps what follows aligned to a page for the driver. */
    SHARED_HEADER_BYTES = 65536,
};

/* In a child, its own end of things. */
static struct child self;

void *shared_new(size_t size_bytes)
{
    size_t total_bytes = size_bytes + SHARED_HEADER_BYTES;
    char *mapping =
        mmap(NULL, total_bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

    memory_check(mapping == MAP_FAILED);
    memcpy(mapping, &total_bytes, sizeof total_bytes);
    return mapping + SHARED_HEADER_BYTES;
}

void shared_free(void *memory)
{
    if (!memory)
        return;

    char *mapping = (char *)memory - SHARED_HEADER_BYTES;
    size_t total_bytes;

    memcpy(&total_bytes, mapping, sizeof total_bytes);
    munmap(mapping, total_bytes);
}

void child_pulse(void)
{
    if (self.pulse)
        atomic_fetch_add_explicit(self.pulse, 1, memory_order_relaxed);
}

/* Each is false once the other end has gone. */
static bool message_send(int socket, const void *message, size_t size)
{
    ssize_t sent;

    do
        sent = send(socket, message, size, MSG_NOSIGNAL);
    while (sent < 0 && errno == EINTR);
    return sent == (ssize_t)size;
}

static bool message_receive(int socket, void *message, size_t size)
{
    ssize_t received;

    do
        received = recv(socket, message, size, 0);
    while (received < 0 && errno == EINTR);
    return received == (ssize_t)size;
}

/* A child leaves through _exit(), as the exit handlers and buffers that it has are its parent's. */
void child_fail(const struct error *err)
{
    message_send(self.socket, err, sizeof *err);
    _exit(EXIT_FAILURE);
}

/* The parent's handlers tidy up after the parent, such as by removing its output. */
static void signals_reset(void)
{
    for (int number = SIGHUP; number <= SIGSYS; number++) {
        struct sigaction old;

        if (!sigaction(number, NULL, &old) && old.sa_handler != SIG_IGN &&
            !(old.sa_flags & SA_SIGINFO))
            signal(number, SIG_DFL);
    }
}

static _Noreturn void child_serve(pid_t parent, child_function *serve, void *context)
{
    struct error err = {0};
    uint8_t request;

    signals_reset();
    memory_set_reporter(child_fail);
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) || getppid() != parent) {
        error_system(&err, errno, "cannot tie a process to its parent");
        child_fail(&err);
    }
    while (message_receive(self.socket, &request, sizeof request)) {
        if (serve(context, request, &err))
            child_fail(&err);
        if (!message_send(self.socket, &err, sizeof err))
            break;
    }
    _exit(EXIT_SUCCESS);
}

int child_start(struct child *child, child_function *serve, void *context, struct error *err)
{
    _Atomic uint32_t *pulse = shared_new(sizeof *pulse);
    pid_t parent = getpid(), pid = -1;
    int ends[2] = {-1, -1};

    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) || (pid = fork()) < 0) {
        error_fill(err, STATUS_MISSING, errno, "cannot start a process");
        if (ends[0] >= 0) {
            close(ends[0]);
            close(ends[1]);
        }
        shared_free(pulse);
        return -1;
    }
    if (!pid) {
        close(ends[0]);
        self = (struct child){.socket = ends[1], .pulse = pulse};
        child_serve(parent, serve, context);
    }
    close(ends[1]);
    *child = (struct child){pid, ends[0], pulse};
    return 0;
}

static int death_report(const struct child *child, const char *doing, struct error *err)
{
    siginfo_t end = {0};

    /* Left unreaped, so that its id is still its own when children_stop() signals it. */
    if (!waitid(P_PID, child->pid, &end, WEXITED | WNOWAIT) && end.si_code != CLD_EXITED)
        return error_set(err, STATUS_MISSING, "the process for %s died: %s", doing,
                         strsignal(end.si_status));
    return error_set(err, STATUS_MISSING, "the process for %s ended early", doing);
}

static int reply_take(const struct child *child, const char *doing, struct error *err)
{
    struct error reply;

    if (!message_receive(child->socket, &reply, sizeof reply))
        return death_report(child, doing, err);
    return reply.status ? error_pass(err, &reply) : 0;
}

static uint32_t pulses_sum(const struct child *children, size_t count)
{
    uint32_t sum = 0;

    for (size_t i = 0; i < count; i++)
        sum += atomic_load_explicit(children[i].pulse, memory_order_relaxed);
    return sum;
}

/* Time is counted in ticks, so that a job that was suspended and resumed has not hung. */
static int replies_await(const struct child *children, struct pollfd *sockets, size_t count,
                         int64_t patience_ns, const char *doing, struct error *err)
{
    uint32_t pulses = pulses_sum(children, count);
    int64_t quiet_ns = 0;

    for (size_t left = count; left;) {
        int ready = poll(sockets, count, TICK_MS);

        if (ready < 0 && errno != EINTR)
            return error_system(err, errno, "cannot wait for %s", doing);
        for (size_t i = 0; ready > 0 && i < count; i++) {
            if (!sockets[i].revents)
                continue;
            if (reply_take(&children[i], doing, err))
                return -1;
            sockets[i].fd = -1;
            left--;
        }

        uint32_t before = pulses;

        pulses = pulses_sum(children, count);
        quiet_ns = ready || pulses != before ? 0 : quiet_ns + TICK_MS * NS_PER_MS;
        if (quiet_ns > patience_ns)
            return error_set(err, STATUS_MISSING,
                             "%s hung, and was stopped after %s without progress; if this machine "
                             "is only slow, allow more with WEIR_WATCHDOG=TIME",
                             doing, duration_show(quiet_ns).text);
    }
    return 0;
}

int children_ask(const struct child *children, size_t count, uint8_t request, int64_t quiet_ns,
                 const char *doing, struct error *err)
{
    const char *grace = getenv("WEIR_WATCHDOG");
    int64_t grace_ns = DEFAULT_GRACE_NS;

    if (grace && duration_parse(grace, &grace_ns, err)) {
        error_prefix(err, "WEIR_WATCHDOG");
        return -1;
    }

    struct pollfd *sockets = zeroed_new(count, sizeof *sockets);

    for (size_t i = 0; i < count; i++) {
        /* A child that has gone shows as one when its reply is read. */
        message_send(children[i].socket, &request, sizeof request);
        sockets[i] = (struct pollfd){.fd = children[i].socket, .events = POLLIN};
    }

    int rc = replies_await(children, sockets, count, quiet_ns + grace_ns, doing, err);

    free(sockets);
    return rc;
}

void children_kill(const struct child *children, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (children[i].pid)
            kill(children[i].pid, SIGKILL);
    }
}

void children_stop(struct child *children, size_t count)
{
    children_kill(children, count);
    for (struct child *child = children; child < children + count; child++) {
        if (!child->pid)
            continue;
        while (waitpid(child->pid, NULL, 0) < 0 && errno == EINTR)
            continue;
        close(child->socket);
        shared_free(child->pulse);
        *child = (struct child){0};
    }
}

int child_run(child_function *serve, void *context, const char *doing, struct error *err)
{
    struct child child;

    if (child_start(&child, serve, context, err))
        return -1;

    int rc = children_ask(&child, 1, 0, 0, doing, err);

    children_stop(&child, 1);
    return rc;
}
