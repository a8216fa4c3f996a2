/* The processes of a PyTorch profile. As written, a profile has one. Tools that merge the profiles
 * of several ranks, as SGLang does, put a label before each event's pid: "[TP01] 4711". */
#pragma once

#include "trace/import/builder.h"
#include "trace/import/json/token.h"

/* How well a process's pid is known. */
enum pid_source {
    PID_UNKNOWN,
    PID_FROM_HOST_EVENT,
    PID_FROM_CALL
};

struct kineto_processes {
    struct import_builder *builder;
    struct names labels;            /* process i has label i + 1 */
    ARRAY(enum pid_source) sources; /* by process */
};

/* Gives BUILDER its first process, which the profile's header describes. */
void kineto_processes_start(struct kineto_processes *processes, struct import_builder *builder);

/* The number in an event's PID, after any label; UNKNOWN unless it is from 0 to HIGH. */
int64_t kineto_pid(const struct token *pid, int64_t high);

/* The process of the event with PID, which is added if new. */
uint32_t kineto_process_get(struct kineto_processes *processes, const struct token *pid);

/* PROCESS takes its pid from its first call, and until then from its first other host event. */
void kineto_process_name(struct kineto_processes *processes, uint32_t process,
                         const struct token *pid, bool of_call);

/* Gives the processes of a merged profile their ranks. */
void kineto_processes_finish(struct kineto_processes *processes);

void kineto_processes_free(struct kineto_processes *processes);
