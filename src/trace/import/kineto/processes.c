#include "trace/import/kineto/processes.h"

#include <ctype.h>

#include "base/number.h"

#define DIGITS "0123456789"

void kineto_processes_start(struct kineto_processes *processes, struct import_builder *builder)
{
    *processes = (struct kineto_processes){.builder = builder};
    builder_process(builder, 0);
    array_push(&processes->sources, PID_UNKNOWN);
}

/* The length of the label before the number that ends PID, or 0. A label has a number of its own,
 * unlike the "GPU " of "GPU 0". */
static uint32_t label_size(const struct token *pid)
{
    uint32_t size = pid->kind == TOKEN_STRING ? pid->size : 0;
    int64_t number;

    while (size && isdigit((unsigned char)pid->text[size - 1]))
        size--;
    for (uint32_t i = 0; i < size && size < pid->size; i++)
        if (isdigit((unsigned char)pid->text[i]))
            return token_scaled(pid, 0, &number) ? 0 : size;
    return 0;
}

int64_t kineto_pid(const struct token *pid, int64_t high)
{
    uint32_t skipped = label_size(pid);
    struct token number = *pid;

    if (skipped) {
        number.text += skipped;
        number.size -= skipped;
    }
    return token_integer(&number, 0, high, UNKNOWN);
}

uint32_t kineto_process_get(struct kineto_processes *processes, const struct token *pid)
{
    uint32_t size = label_size(pid);

    if (!size)
        return 0;

    uint32_t process = names_add_bytes(&processes->labels, pid->text, size) - 1;

    if (process == processes->sources.count) {
        array_push(&processes->sources, PID_UNKNOWN);
        array_push(&processes->builder->trace->processes, (struct process){.rank = -1});
    }
    return process;
}

void kineto_process_name(struct kineto_processes *processes, uint32_t process,
                         const struct token *pid, bool of_call)
{
    enum pid_source source = of_call ? PID_FROM_CALL : PID_FROM_HOST_EVENT;
    enum pid_source *known = &processes->sources.items[process];
    int64_t *own = &processes->builder->trace->processes.items[process].pid;

    if (source > *known) {
        *own = MAX(kineto_pid(pid, INT64_MAX), 0);
        *known = source;
    } else if (of_call) {
        processes->builder->anomalies.counts[ANOMALY_OTHER_PROCESS] +=
            MAX(kineto_pid(pid, INT64_MAX), 0) != *own;
    }
}

/* The only number in LABEL, or -1. */
static int32_t label_rank(const char *label)
{
    char *end;
    const char *digits = strpbrk(label, DIGITS);
    unsigned long rank = digits ? strtoul(digits, &end, 10) : 0;

    return digits && rank <= INT32_MAX && !strpbrk(end, DIGITS) ? (int32_t)rank : -1;
}

/* A label with several numbers, such as "[TP00-PP01]", gives a place in a grid and no rank. */
void kineto_processes_finish(struct kineto_processes *processes)
{
    struct trace *trace = processes->builder->trace;
    bool numbered = true;

    if (trace->processes.count == 1)
        return;
    array_each (process, &trace->processes) {
        process->host = trace->processes.items->host;
        process->rank =
            label_rank(names_get(&processes->labels, array_index(&trace->processes, process) + 1));
        numbered = numbered && process->rank >= 0;
    }
    for (uint32_t i = 0; !numbered && i < trace->processes.count; i++) {
        trace->processes.items[i].rank = (int32_t)i;
        processes->builder->anomalies.counts[ANOMALY_GUESSED_RANK]++;
    }
}

void kineto_processes_free(struct kineto_processes *processes)
{
    names_free(&processes->labels);
    array_free(&processes->sources);
}
