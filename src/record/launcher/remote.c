#include "record/launcher/remote.h"

#include <errno.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "record/launcher/process.h"

/* An abstract address, which leaves no file behind. */
static struct sockaddr_un address_of(pid_t launcher)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};

    snprintf(address.sun_path + 1, sizeof address.sun_path - 1, "weir-record-%d", launcher);
    return address;
}

static int socket_new(int flags)
{
    return socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | flags, 0);
}

static struct ucred peer_of(int fd)
{
    struct ucred peer = {.uid = (uid_t)-1};
    socklen_t size = sizeof peer;

    getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size);
    return peer;
}

int remote_listen(struct error *err)
{
    struct sockaddr_un address = address_of(getpid());
    int fd = socket_new(SOCK_NONBLOCK);

    if (fd >= 0 && !bind(fd, (struct sockaddr *)&address, sizeof address) && !listen(fd, 8))
        return fd;
    error_system(err, errno, "cannot listen for `weir start` and `weir stop`");
    if (fd >= 0)
        close(fd);
    return -1;
}

int remote_accept(int listener, struct remote_request *request)
{
    const struct timeval patience = {.tv_sec = 1};
    int client = accept4(listener, NULL, NULL, SOCK_CLOEXEC);

    if (client < 0)
        return -1;

    uid_t user = peer_of(client).uid;

    if ((user == geteuid() || user == 0) &&
        !setsockopt(client, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience) &&
        recv(client, request, sizeof *request, 0) == sizeof *request)
        return client;
    close(client);
    return -1;
}

void remote_reply(int client, const struct reply *reply)
{
    /* A client that has left loses nothing but the news. */
    send(client, reply, sizeof *reply, MSG_NOSIGNAL | MSG_DONTWAIT);
    close(client);
}

/* Returns a socket to the nearest launcher at or above PID, or -1. */
static int launcher_connect(pid_t pid)
{
    for (; pid > 0; pid = process_parent(pid)) {
        struct sockaddr_un address = address_of(pid);
        int fd = socket_new(0);

        if (fd < 0)
            break;
        if (!connect(fd, (struct sockaddr *)&address, sizeof address) && peer_of(fd).pid == pid)
            return fd;
        close(fd);
    }
    return -1;
}

int remote_ask(pid_t pid, const struct remote_request *request, struct reply *reply,
               struct error *err)
{
    int fd = launcher_connect(pid);

    if (fd < 0)
        return error_set(err, STATUS_INPUT, "process %d is not running under `weir record`", pid);

    bool answered = send(fd, request, sizeof *request, MSG_NOSIGNAL) == sizeof *request &&
                    recv(fd, reply, sizeof *reply, 0) == sizeof *reply;

    close(fd);
    if (!answered)
        return error_set(err, STATUS_INPUT,
                         "the recorder of process %d did not answer: it has ended, or is another "
                         "user's",
                         pid);
    reply->trace[sizeof reply->trace - 1] = '\0';
    if (reply->error.status == STATUS_OK)
        return 0;
    return error_set(err, reply->error.status, "%.*s", (int)sizeof reply->error.text - 1,
                     reply->error.text);
}
