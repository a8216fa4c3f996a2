/* What the commands share: parsing, and reading and writing traces. */
#pragma once

#include <argp.h>

#include "base/warnings.h"
#include "cli/common/output.h"
#include "trace/trace.h"

/* A command gets its own arguments, with "weir NAME" as the first. It returns the exit status, or
 * fills ERR and returns -1. */
typedef int command_function(int argc, char **argv, struct error *err);

#define COMMAND(name, summary) command_function cmd_##name;
#include "cli/commands.def"
#undef COMMAND

/* Parses a command's arguments. As argp does, this exits after --help and on bad usage, which a
 * parser reports with argp_error() or cli_refuse(). */
int cli_parse(const struct argp *argp, int argc, char **argv, unsigned flags, void *input,
              struct error *err);

/* Ends parsing with the message and the status of ERR. */
error_t cli_refuse(struct argp_state *state, const struct error *err);

/* The value of the option called OPTION; each ends parsing if ARG is not one. */
int64_t cli_integer(struct argp_state *state, const char *option, const char *arg, int64_t low,
                    int64_t high);
int64_t cli_duration(struct argp_state *state, const char *option, const char *arg);

#define CLI_STEP_HELP                                                                              \
    "What starts a step: a range, or a recurring kernel or call (default: range:ProfilerStep#*, "  \
    "else range:step, else the period of the ops)"

#define CLI_INCLUDE_PRIVATE_HELP                                                                   \
    "Include host names, GPU UUIDs and folders, which are left out by default"

/* Reads the weir trace or foreign profile at PATH, with its steps: those that STEP selects, or for
 * NULL the stored or default ones. The caller owns the result. */
struct trace *cli_read_trace(const char *path, const char *step, struct warnings *warnings,
                             struct error *err);

/* The analyses of TRACE, which has its steps and some GPU work. The caller owns the result. */
struct explanation *cli_explain(const struct trace *trace, struct warnings *warnings,
                                struct error *err);
