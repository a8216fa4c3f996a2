#include "record/protocol/rules.h"

#include <string.h>

struct rule *rules_add(struct rules *rules, int64_t duration_ns, struct error *err)
{
    if (rules->count == RULE_LIMIT) {
        error_set(err, STATUS_INPUT, "a run takes at most %d delays", RULE_LIMIT);
        return NULL;
    }

    struct rule *rule = &rules->rules[rules->count++];

    *rule = (struct rule){.duration_ns = duration_ns, .first = 1, .last = INT64_MAX};
    return rule;
}

int rules_require(struct rules *rules, enum condition_kind kind, int64_t number,
                  const char *pattern, struct error *err)
{
    struct rule *rule = &rules->rules[rules->count - 1];
    size_t size = pattern ? strlen(pattern) + 1 : 0;

    if (rule->condition_count == RULE_CONDITION_LIMIT || size > RULE_TEXT_BYTES - rules->text_used)
        return error_set(err, STATUS_INPUT, "the selector has too many terms, or too long ones");
    rule->conditions[rule->condition_count++] =
        (struct condition){.kind = kind, .number = number, .pattern = rules->text_used};
    if (pattern)
        memcpy(rules->text + rules->text_used, pattern, size);
    rules->text_used += size;
    return 0;
}
