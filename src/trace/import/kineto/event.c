#include "trace/import/kineto/event.h"

#include <strings.h>

struct keyword {
    const char *text;
    uint32_t size;
    int meaning;
};

/* clang-format off */
#define WORD(text, meaning) {text, sizeof(text) - 1, meaning}
/* clang-format on */

/* Case is ignored, as the same words had capitals until 2021. */
static const struct keyword categories[] = {
    WORD("cpu_op", CATEGORY_OPERATOR),
    WORD("ac2g", CATEGORY_IGNORED),
    WORD("python_function", CATEGORY_PYTHON),
    WORD("cuda_runtime", CATEGORY_CALL),
    WORD("kernel", CATEGORY_KERNEL),
    WORD("cuda_driver", CATEGORY_CALL),
    WORD("runtime", CATEGORY_CALL),
    WORD("gpu_memcpy", CATEGORY_COPY),
    WORD("memcpy", CATEGORY_COPY),
    WORD("gpu_memset", CATEGORY_SET),
    WORD("memset", CATEGORY_SET),
    WORD("cuda_sync", CATEGORY_SYNC),
    WORD("user_annotation", CATEGORY_RANGE),
    WORD("operator", CATEGORY_OLD_OPERATOR),
    WORD("gpu_user_annotation", CATEGORY_IGNORED),
    WORD("cuda_profiler_range", CATEGORY_IGNORED),
    WORD("cuda_event", CATEGORY_SYNC),
    WORD("overhead", CATEGORY_IGNORED),
    WORD("trace", CATEGORY_IGNORED),
};

static const struct keyword arguments[] = {
    WORD("correlation", ARG_CORRELATION),
    WORD("device", ARG_DEVICE),
    WORD("context", ARG_CONTEXT),
    WORD("stream", ARG_STREAM),
    WORD("registers per thread", ARG_REGISTERS),
    WORD("shared memory", ARG_SHARED_BYTES),
    WORD("bytes", ARG_BYTES),
    WORD("size", ARG_SIZE),
    WORD("priority", ARG_PRIORITY),
    WORD("name", ARG_NAME),
    WORD("Call stack", ARG_CALL_STACK),
    WORD("wait_on_stream", ARG_SOURCE_STREAM),
    WORD("wait_on_cuda_event_record_corr_id", ARG_SOURCE_CORRELATION),
    WORD("wait_on_cuda_event_id", ARG_EVENT),
    WORD("event_id", ARG_EVENT),
    WORD("Collective name", ARG_COLLECTIVE),
    WORD("Process Group Name", ARG_GROUP),
    WORD("Process Group Ranks", ARG_GROUP_RANKS),
    WORD("Group size", ARG_GROUP_SIZE),
    WORD("Seq", ARG_SEQUENCE),
    WORD("Comms Id", ARG_COLLECTIVE_ID),
    WORD("Src Rank", ARG_SOURCE_RANK),
    WORD("Dst Rank", ARG_DESTINATION_RANK),
    WORD("In msg nelems", ARG_INPUT_ELEMENTS),
    WORD("Out msg nelems", ARG_OUTPUT_ELEMENTS),
    WORD("dtype", ARG_ELEMENT_TYPE),
    WORD("original_stream", ARG_ORIGINAL_STREAM),
    WORD("correlation_id", ARG_CORRELATION),
    WORD("kernel_details", ARG_KERNEL_DETAILS),
    WORD("memcpy_details", ARG_COPY_DETAILS),
    WORD("Memset_details", ARG_SET_DETAILS),
    WORD("memset_details", ARG_SET_DETAILS),
    WORD("step_num", ARG_STEP),
};

static enum kineto_category category_parse(struct lexer *lexer)
{
    struct token value;

    lexer_value(lexer, &value);
    for (size_t i = 0; i < LENGTH(categories); i++)
        if (value.size == categories[i].size &&
            !strncasecmp(value.text, categories[i].text, value.size))
            return categories[i].meaning;
    return CATEGORY_UNKNOWN;
}

static void dimensions_parse(struct lexer *lexer, uint32_t dimensions[3])
{
    struct token value;

    if (!lexer_enter(lexer, '[')) {
        lexer_skip(lexer);
        return;
    }
    for (size_t i = 0; lexer_item(lexer) && lexer_value(lexer, &value); i++)
        if (i < 3)
            dimensions[i] = token_integer(&value, 0, UINT32_MAX, 0);
}

static void argument_parse(struct lexer *lexer, const struct token *key, struct kineto_event *event)
{
    for (size_t i = 0; i < LENGTH(arguments); i++) {
        if (key->size == arguments[i].size && !memcmp(key->text, arguments[i].text, key->size)) {
            lexer_value(lexer, &event->args[arguments[i].meaning]);
            return;
        }
    }
    if (token_is(key, "grid"))
        dimensions_parse(lexer, event->grid);
    else if (token_is(key, "block"))
        dimensions_parse(lexer, event->block);
    else
        lexer_skip(lexer);
}

static void arguments_parse(struct lexer *lexer, struct kineto_event *event)
{
    /* Most of a profile is the arguments of operators, of which none is needed. */
    bool needed = event->category != CATEGORY_OPERATOR && event->category != CATEGORY_PYTHON;
    struct token key;

    if (!needed || !lexer_enter(lexer, '{')) {
        lexer_skip(lexer);
        return;
    }
    while (lexer_key(lexer, &key))
        argument_parse(lexer, &key, event);
}

void kineto_event_parse(struct lexer *lexer, void *context)
{
    struct kineto_event *event = context;
    struct token key;

    /* The legacy autograd profiler gives its operators no category. */
    *event = (struct kineto_event){.category = CATEGORY_OLD_OPERATOR};
    while (lexer_key(lexer, &key)) {
        if (token_is(&key, "ph"))
            lexer_value(lexer, &event->phase);
        else if (token_is(&key, "cat"))
            event->category = category_parse(lexer);
        else if (token_is(&key, "name"))
            lexer_value(lexer, &event->name);
        else if (token_is(&key, "pid"))
            lexer_value(lexer, &event->pid);
        else if (token_is(&key, "tid"))
            lexer_value(lexer, &event->tid);
        else if (token_is(&key, "ts"))
            lexer_value(lexer, &event->start);
        else if (token_is(&key, "dur"))
            lexer_value(lexer, &event->duration);
        else if (token_is(&key, "args"))
            arguments_parse(lexer, event);
        else
            lexer_skip(lexer);
    }
    /* The categories have been renamed before, and only a kernel has a grid and a device. */
    if (event->category == CATEGORY_UNKNOWN && event->grid[0] && event->args[ARG_DEVICE].kind)
        event->category = CATEGORY_KERNEL;
}
