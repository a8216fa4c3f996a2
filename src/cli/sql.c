/* weir sql: queries a trace. */
#include <errno.h>
#include <string.h>

#include "cli/common/cli.h"
#include "report/sql/results.h"
#include "report/sql/session.h"
#include "trace/store/store.h"

enum {
    OPTION_CSV = 256,
    OPTION_JSON,
    OPTION_STEP,
};

struct sql_arguments {
    const char *path, *query, *step;
    enum results_format format;
};

static error_t option_parse(int key, char *arg, struct argp_state *state)
{
    struct sql_arguments *options = state->input;
    enum results_format format = key == OPTION_CSV ? RESULTS_CSV : RESULTS_JSON;

    switch (key) {
    case OPTION_CSV:
    case OPTION_JSON:
        if (options->format != RESULTS_TABLE && options->format != format)
            argp_error(state, "choose either --csv or --json");
        options->format = format;
        return 0;
    case OPTION_STEP:
        options->step = arg;
        return 0;
    case ARGP_KEY_ARG:
        if (state->arg_num > 1)
            argp_error(state, "give one trace and one query: put the query in quotes");
        *(state->arg_num ? &options->query : &options->path) = arg;
        return 0;
    case ARGP_KEY_NO_ARGS:
        argp_error(state, "name a trace");
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

static const struct argp parser = {
    .options =
        (const struct argp_option[]){
            {"csv", OPTION_CSV, .doc = "Print CSV"},
            {"json", OPTION_JSON, .doc = "Print a JSON array with an object for each row"},
            {"step", OPTION_STEP, "SEL", .doc = CLI_STEP_HELP},
            {0},
        },
    .parser = option_parse,
    .args_doc = "TRACE [QUERY]",
    .doc = "Query a trace with SQL, read-only. QUERY is one statement, the name of a table or of a "
           "named query, or - to read it from standard input. With none, list those names.\v"
           "Example:\n"
           "  weir sql train.sqlite \"select stream, count(*) from op group by 1\"",
};

struct sql_job {
    struct sql_arguments options;
    struct sql_session session;
    struct trace *trace; /* NULL for as long as a stored trace is read in place */
    struct warnings warnings;
};

static int trace_require(struct sql_job *job, struct error *err)
{
    if (!job->trace)
        job->trace = cli_read_trace(job->options.path, job->options.step, &job->warnings, err);
    return job->trace ? 0 : -1;
}

static int job_open(struct sql_job *job, struct error *err)
{
    if (!job->options.step && trace_is_stored(job->options.path))
        return session_open_stored(&job->session, job->options.path, &job->warnings, err);
    return trace_require(job, err) ? -1 : session_open_trace(&job->session, job->trace, err);
}

static int analyses_add(struct sql_job *job, struct error *err)
{
    if (trace_require(job, err))
        return -1;
    if (!job->trace->ops.count)
        return 0;

    struct explanation *explanation = cli_explain(job->trace, &job->warnings, err);
    int rc = explanation ? session_explain(&job->session, job->trace, explanation, err) : -1;

    explanation_free(explanation);
    return rc;
}

static int query_run(struct sql_job *job, const char *query, struct error *err)
{
    sqlite3_stmt *statement = session_prepare(&job->session, query, err);
    int rc = statement ? 0 : -1;

    if (!rc && job->session.wants_analyses)
        rc = analyses_add(job, err);
    if (!rc)
        rc = results_print(statement, job->options.format, stdout, err);
    sqlite3_finalize(statement);
    return rc;
}

static int input_query_run(struct sql_job *job, struct error *err)
{
    char *query = NULL;
    size_t capacity = 0;
    ssize_t size = getdelim(&query, &capacity, '\0', stdin);
    int rc;

    if (size < 0 && !feof(stdin))
        rc = error_system(err, errno, "cannot read the query");
    else if (size > 0 && !query[size - 1])
        rc = error_set(err, STATUS_INPUT, "the query on standard input is not text");
    else
        rc = query_run(job, size > 0 ? query : "", err);
    free(query);
    return rc;
}

int cmd_sql(int argc, char **argv, struct error *err)
{
    struct sql_job job = {0};
    int rc;

    if (cli_parse(&parser, argc, argv, 0, &job.options, err) || job_open(&job, err))
        rc = -1;
    else if (!job.options.query)
        rc = catalog_print(job.session.db, job.options.format, stdout, err);
    else if (!strcmp(job.options.query, "-"))
        rc = input_query_run(&job, err);
    else
        rc = query_run(&job, job.options.query, err);
    fflush(stdout); /* on a terminal, warnings stand below the results */
    warnings_print(&job.warnings);
    warnings_free(&job.warnings);
    session_close(&job.session);
    trace_free(job.trace);
    return rc;
}
