#include "live/selection.h"

#include "model/whatif/live.h"
#include "trace/callname.h"

static int stream_require(struct rules *rules, const struct stream_name *name, struct error *err)
{
    if (rules_require(rules, CONDITION_STREAM, name->id, NULL, err) ||
        (!name->any_pid && rules_require(rules, CONDITION_PID, name->pid, NULL, err)))
        return -1;
    return name->any_ordinal ? 0 : rules_require(rules, CONDITION_DEVICE, name->ordinal, NULL, err);
}

static int term_require(struct rules *rules, const struct term *term, struct error *err)
{
    switch (term->kind) {
    case TERM_KERNEL:
        return rules_require(rules, CONDITION_KERNEL, 0, term->text, err);
    case TERM_RANGE:
        return rules_require(rules, CONDITION_RANGE, 0, term->text, err);
    case TERM_CALL:
        return rules_require(rules, CONDITION_CALL, 0, call_name_canonical(term->text).text, err);
    case TERM_STREAM:
        return stream_require(rules, &term->stream, err);
    case TERM_DEVICE:
        return rules_require(rules, CONDITION_DEVICE, term->number, NULL, err);
    case TERM_RANK:
        return rules_require(rules, CONDITION_RANK, term->number, NULL, err);
    case TERM_HOST:
        return 0;
    default:
        return term_check_live(term, err);
    }
}

int rules_select(struct rules *rules, const char *selector, struct error *err)
{
    struct terms terms = {0};
    int rc = terms_parse(&terms, selector, err);

    rules->rules[rules->count - 1].on_host = terms.has[TERM_CALL] || terms.has[TERM_HOST];
    for (uint32_t i = 0; !rc && i < terms.list.count; i++)
        rc = term_require(rules, &terms.list.items[i], err);
    terms_free(&terms);
    return rc;
}
