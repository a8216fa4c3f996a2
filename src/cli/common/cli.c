#include "cli/common/cli.h"

#include <inttypes.h>
#include <string.h>

#include "base/number.h"
#include "base/text.h"
#include "base/time.h"
#include "cli/common/typo.h"
#include "model/graph/steps/steps.h"
#include "trace/import/import.h"
#include "trace/import/ranks/collectives.h"
#include "trace/store/store.h"

enum {
    OPTION_VERBOSE = 0x7000
};

static error_t verbose_parse(int key, char *arg, struct argp_state *state)
{
    (void)arg;
    (void)state;
    if (key != OPTION_VERBOSE)
        return ARGP_ERR_UNKNOWN;
    verbose_output = true;
    return 0;
}

static const struct argp verbose_argp = {
    .options =
        (const struct argp_option[]){
            {"verbose", OPTION_VERBOSE, NULL, 0, "Also show the method and routine caveats", 0},
            {0},
        },
    .parser = verbose_parse,
};

int cli_parse(const struct argp *argp, int argc, char **argv, unsigned flags, void *input,
              struct error *err)
{
    /* Having no parser, this passes INPUT on to its first child. */
    const struct argp all = {
        .children = (const struct argp_child[]){{.argp = argp}, {.argp = &verbose_argp}, {0}}};

    if (typo_check(&all, argv, flags, err))
        return -1;

    error_t failure = argp_parse(&all, argc, argv, flags, NULL, input);

    return failure ? error_system(err, failure, "cannot parse the arguments") : 0;
}

error_t cli_refuse(struct argp_state *state, const struct error *err)
{
    diagnostic_print("%s", err->text);
    argp_err_exit_status = err->status;
    argp_state_help(state, stderr, ARGP_HELP_EXIT_ERR);
    return EINVAL;
}

int64_t cli_integer(struct argp_state *state, const char *option, const char *arg, int64_t low,
                    int64_t high)
{
    struct error err = {0};
    int64_t value;

    if (!integer_parse(arg, low, high, &value)) {
        error_set(&err, STATUS_INPUT, "%s takes a number from %" PRId64 " to %" PRId64 ", not '%s'",
                  option, low, high, arg);
        cli_refuse(state, &err);
    }
    return value;
}

int64_t cli_duration(struct argp_state *state, const char *option, const char *arg)
{
    struct error err = {0};
    int64_t duration_ns = 0;

    if (duration_parse(arg, &duration_ns, &err)) {
        error_prefix(&err, "%s", option);
        cli_refuse(state, &err);
    }
    return duration_ns;
}

struct trace *cli_read_trace(const char *path, const char *step, struct warnings *warnings,
                             struct error *err)
{
    bool stored = trace_is_stored(path);

    arrays_use_huge_pages = stored; /* an import fills its arrays too sparsely to gain */

    struct trace *trace =
        stored ? trace_load(path, err) : trace_import((const char *[]){path, NULL}, warnings, err);

    if (!trace)
        return NULL;
    recording_match_collectives(trace);
    collectives_warn(trace, warnings);
    if (steps_ensure(trace, step, warnings, err)) {
        error_prefix(err, "%s", path);
        trace_free(trace);
        return NULL;
    }
    if (trace_meta(trace, META_CUT))
        warnings_add(warnings, "%s was cut short: %s", path, trace_meta(trace, META_CUT));
    return trace;
}
