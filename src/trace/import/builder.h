/* A trace while a profile is read into it. A reader adds rows as its file gives them: in any order,
 * on the file's clock, and tied together only by correlation ids. builder_finish() in finish.h does
 * the rest, in the same way for every format. */
#pragma once

#include "trace/import/anomalies.h"
#include "trace/import/host_events.h"

#define UNKNOWN INT64_C(-1)

/* What the profiler says about the event or the streams of one record, wait, sync or query. Each
 * number is the producer's, or UNKNOWN. Start from SYNC_ACTIVITY_BLANK. */
struct sync_activity {
    int64_t correlation; /* of the call */
    int64_t start_ns, end_ns;
    int64_t ordinal, context, stream;
    int64_t event;  /* which may be recorded many times */
    int64_t serial; /* of one record; the process's records count it up */
    int64_t source_stream, source_correlation; /* of the record that is waited for */
    uint32_t process;
    bool is_stream_wait; /* even if the call is missing */
};

#define SYNC_ACTIVITY_BLANK                                                                        \
    ((struct sync_activity){.ordinal = UNKNOWN,                                                    \
                            .stream = UNKNOWN,                                                     \
                            .event = UNKNOWN,                                                      \
                            .serial = UNKNOWN,                                                     \
                            .source_stream = UNKNOWN,                                              \
                            .source_correlation = UNKNOWN})

/* What a call's name means. */
struct api_name {
    uint32_t canonical; /* name; 0 until it is first needed */
    uint8_t role;
    bool driver;
};

struct import_builder {
    struct trace *trace;
    struct error *err;
    struct anomaly_counts anomalies;
    int64_t base_ns; /* the file's time 0, since 1970; 0 if unknown or if its times are so */
    ARRAY(struct sync_activity) syncs;
    struct host_events host_events;
    ARRAY(struct api_name) api_names; /* by name */
    struct map launch_shapes;         /* (process, correlation) to the shape that the call gave */
    struct map processes, threads, devices, streams, streams_by_id, demangled;
};

/* ERR is borrowed, and receives the errors of the reader and of builder_finish(). */
void builder_start(struct import_builder *builder, const char *producer, struct error *err);
void builder_free(struct import_builder *builder);

/* Each finds a row by the producer's numbers, or adds it. */
uint32_t builder_process(struct import_builder *builder, int64_t pid);
uint32_t builder_thread(struct import_builder *builder, uint32_t process, int64_t tid);
uint32_t builder_device(struct import_builder *builder, uint32_t process, int32_t ordinal);
uint32_t builder_stream(struct import_builder *builder, uint32_t device, int64_t context,
                        int64_t id);

/* Each finds a row, or gives NONE. */
uint32_t builder_find_process(const struct import_builder *builder, int64_t pid);
uint32_t builder_find_thread(const struct import_builder *builder, uint32_t process, int64_t tid);
uint32_t builder_find_stream(const struct import_builder *builder, uint32_t device, int64_t context,
                             int64_t id);

/* Whether an event from START_NS to END_NS can be kept. Counts it if not. */
bool builder_accepts(struct import_builder *builder, int64_t start_ns, int64_t end_ns);

/* Each takes a row with accepted times.
 * A call has its name as the file spells it, and orders nothing if it FAILED. */
void builder_add_op(struct import_builder *builder, struct op op, const struct shape *shape);
void builder_add_call(struct import_builder *builder, struct call call, bool failed);

/* Notes that an operator, or with PYTHON a Python function, was logged on THREAD. */
void builder_add_host_event(struct import_builder *builder, uint32_t thread,
                            struct host_event event, bool python);

/* Keeps SHAPE for the op of a launch, should that op have none of its own. */
void builder_add_launch_shape(struct import_builder *builder, uint32_t process, int64_t correlation,
                              const struct shape *shape);
