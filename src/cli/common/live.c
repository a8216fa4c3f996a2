#include "cli/common/live.h"

#include <string.h>

#include "base/number.h"
#include "base/text.h"
#include "base/time.h"
#include "cli/common/cli.h"
#include "live/selection.h"

/* VALUE is TIME, TIME@N or TIME@N-M, and is taken apart in place. */
static int value_parse(struct rule *rule, char *value, struct error *err)
{
    const char *time = strsep(&value, "@"), *first = strsep(&value, "-");

    if (duration_parse(time, &rule->duration_ns, err))
        return -1;
    if (first && (!integer_parse(first, 1, INT64_MAX, &rule->first) ||
                  !integer_parse(value ? value : first, rule->first, INT64_MAX, &rule->last)))
        return error_set(err, STATUS_INPUT, "after @ comes N or N-M, counting matches from 1");
    return 0;
}

static int branch_require(struct rules *rules, const char *number, struct error *err)
{
    int64_t branch;

    if (!integer_parse(number, 1, GRAPH_BRANCH_LIMIT, &branch))
        return error_set(err, STATUS_INPUT,
                         "branch: takes a number from 1 to %d, and no other term",
                         GRAPH_BRANCH_LIMIT);
    return rules_require(rules, CONDITION_BRANCH, branch, NULL, err);
}

static int rule_parse(struct rules *rules, char *text, struct error *err)
{
    char *equals = strrchr(text, '=');

    if (!equals)
        return error_set(err, STATUS_INPUT, "write SEL=TIME, as in range:backward=1ms");
    *equals = '\0';

    struct rule *rule = rules_add(rules, 0, err);

    if (!rule || value_parse(rule, equals + 1, err))
        return -1;
    if (text_starts(text, "branch:"))
        return branch_require(rules, text + strlen("branch:"), err);
    return rules_select(rules, text, err);
}

error_t live_delay_parse(struct argp_state *state, struct live_delays *delays, const char *arg)
{
    struct error err = {0};
    char *text = text_copy(arg);
    int rc = rule_parse(&delays->rules, text, &err);

    free(text);
    if (rc) {
        error_prefix(&err, "--delay %s", arg);
        return cli_refuse(state, &err);
    }
    delays->arguments[delays->rules.count - 1] = arg;
    return 0;
}

uint32_t live_delays_report_unused(const struct live_delays *delays)
{
    uint32_t unused = 0;

    for (uint32_t i = 0; i < delays->rules.count; i++) {
        if (!delays->rules.rules[i].applied) {
            diagnostic_print("warning: --delay %s matched nothing", delays->arguments[i]);
            unused++;
        }
    }
    return unused;
}
