/* How `weir start` and `weir stop` reach a running `weir record` of the same user: one request and
 * one reply over a local socket that is named after the launcher's pid. */
#pragma once

#include <limits.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/error.h"

struct remote_request {
    enum {
        REQUEST_START,
        REQUEST_STOP
    } action;
    int64_t duration_ns; /* of a start that stops by itself, and is answered then; else 0 */
};

struct reply {
    struct error error;
    char trace[PATH_MAX]; /* that was written, or "" */
};

/* Returns the listening socket, or -1. */
int remote_listen(struct error *err);

/* Returns the socket to reply on, or -1 if no sound request came. */
int remote_accept(int listener, struct remote_request *request);

/* Closes CLIENT. */
void remote_reply(int client, const struct reply *reply);

/* Asks the launcher that is PID or that started it. An error in the reply becomes ERR. */
int remote_ask(pid_t pid, const struct remote_request *request, struct reply *reply,
               struct error *err);
