/* weir start and weir stop, which differ by one word of their request. */
#include "base/json.h"
#include "base/text.h"
#include "cli/common/cli.h"
#include "record/launcher/remote.h"

enum {
    KEY_DURATION = 256,
    KEY_JSON
};

/* `weir stop` has all but the first. */
static const struct argp_option option_table[] = {
    {"duration", KEY_DURATION, "TIME", 0, "Stop after this long, and wait for the trace", 0},
    {"json", KEY_JSON, NULL, 0, "Print the trace's path as JSON", 0},
    {0},
};

struct window_args {
    struct remote_request request;
    pid_t pid;
    bool json;
};

static error_t option_parse(int key, char *arg, struct argp_state *state)
{
    struct window_args *arguments = state->input;

    switch (key) {
    case KEY_DURATION:
        arguments->request.duration_ns = cli_duration(state, "--duration", arg);
        if (!arguments->request.duration_ns)
            argp_error(state, "--duration must be above 0");
        return 0;
    case KEY_JSON:
        arguments->json = true;
        return 0;
    case ARGP_KEY_ARG:
        if (arguments->pid)
            return ARGP_ERR_UNKNOWN;
        arguments->pid = (pid_t)cli_integer(state, "PID", arg, 1, INT32_MAX);
        return 0;
    case ARGP_KEY_NO_ARGS:
        argp_error(state, "name the pid of `weir record`, or of a process that runs under it");
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

static int request_send(const struct argp *argp, struct remote_request request, int argc,
                        char **argv, struct error *err)
{
    struct window_args arguments = {.request = request};
    struct json json = {.out = stdout};
    struct reply reply;

    if (cli_parse(argp, argc, argv, 0, &arguments, err) ||
        remote_ask(arguments.pid, &arguments.request, &reply, err))
        return -1;
    if (!*reply.trace && (request.action == REQUEST_STOP || arguments.request.duration_ns))
        diagnostic_print("no trace: the program did no work on a GPU in this window");
    if (arguments.json) {
        json_open_object(&json, NULL);
        json_string(&json, "trace", *reply.trace ? reply.trace : NULL);
        json_close_object(&json);
    } else if (*reply.trace) {
        text_print(stdout, reply.trace);
        putchar('\n');
    }
    return STATUS_OK;
}

int cmd_start(int argc, char **argv, struct error *err)
{
    static const struct argp argp = {
        .options = option_table,
        .parser = option_parse,
        .args_doc = "PID",
        .doc = "Open a window in a program that runs under `weir record --wait`.\v"
               "Example:\n  weir start 4242 --duration 2s",
    };

    return request_send(&argp, (struct remote_request){.action = REQUEST_START}, argc, argv, err);
}

int cmd_stop(int argc, char **argv, struct error *err)
{
    static const struct argp argp = {
        .options = option_table + 1,
        .parser = option_parse,
        .args_doc = "PID",
        .doc = "Close the window of a program that runs under `weir record`, and print the path of "
               "its trace. The program goes on.\v"
               "Example:\n  weir stop 4242",
    };

    return request_send(&argp, (struct remote_request){.action = REQUEST_STOP}, argc, argv, err);
}
