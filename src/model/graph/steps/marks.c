#include "model/graph/steps/marks.h"

#include <string.h>
#include <strings.h>

#include "base/array.h"
#include "base/text.h"

/* Whether NAME is WORD, in any case, with nothing after it but perhaps a number. */
static bool is_counted(const char *name, const char *word)
{
    size_t length = strlen(word);

    if (strncasecmp(name, word, length) != 0)
        return false;
    name += length;
    name += strspn(name, " _-#:=");
    return !name[strspn(name, "0123456789")];
}

enum mark range_mark(const char *name)
{
    static const struct {
        const char *word;
        enum mark mark;
    } words[] = {
        {"training_step", MARK_TRAINING_STEP}, {"training step", MARK_TRAINING_STEP},
        {"train_step", MARK_TRAINING_STEP},    {"train step", MARK_TRAINING_STEP},
        {"global_step", MARK_TRAINING_STEP},   {"step", MARK_NUMBERED},
        {"iteration", MARK_NUMBERED},          {"iter", MARK_NUMBERED},
    };

    if (text_starts(name, "ProfilerStep#"))
        return MARK_PROFILER_STEP;
    if (!strcmp(name, "step"))
        return MARK_STEP;
    if (text_starts(name, "step[") && text_ends(name, "]"))
        return MARK_SGLANG;
    if (text_matches("execute_*context_*generation_*", name) ||
        text_matches("execute_new_*_cached_*", name) || is_counted(name, "execute_model"))
        return MARK_VLLM;
    if (text_starts(name, "XlaModule"))
        return MARK_XLA_MODULE;
    for (size_t i = 0; i < LENGTH(words); i++)
        if (is_counted(name, words[i].word))
            return words[i].mark;
    return MARK_NONE;
}
