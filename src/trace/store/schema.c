#include "trace/store/schema.h"

#include <string.h>

#include "base/embed.h"

/* clang-format off */
#define NAMED STORED_NAMED
#define FIELD STORED_FIELD
#define ADDED STORED_ADDED
#define TABLE(row, array) STORED_TABLE(trace, row, array)

static const struct column meta_columns[] = {
    FIELD(meta, key, U32),
    FIELD(meta, value, U32),
};

static const struct column anomaly_columns[] = {
    FIELD(anomaly, kind, U32),
    FIELD(anomaly, count, I64),
    FIELD(anomaly, detail, U32),
};

static const struct column process_columns[] = {
    FIELD(process, pid, I64),
    FIELD(process, rank, I32),
    FIELD(process, host, U32),
    FIELD(process, program, U32),
    FIELD(process, queues, U32),
};

static const struct column thread_columns[] = {
    FIELD(thread, process, U32),
    FIELD(thread, tid, I64),
    FIELD(thread, name, U32),
};

static const struct column device_columns[] = {
    FIELD(device, process, U32),
    FIELD(device, ordinal, I32),
    FIELD(device, gpu, U32),
    FIELD(device, name, U32),
    FIELD(device, memory_bytes, I64),
    FIELD(device, memory_bytes_per_s, I64),
    FIELD(device, l2_bytes, I64),
    FIELD(device, compute_major, U32),
    FIELD(device, compute_minor, U32),
    FIELD(device, sm_count, U32),
    FIELD(device, copy_engines, U32),
    FIELD(device, threads_per_sm, U32),
    FIELD(device, blocks_per_sm, U32),
    FIELD(device, registers_per_sm, U32),
    FIELD(device, shared_bytes_per_sm, U32),
};

static const struct column stream_columns[] = {
    FIELD(stream, device, U32),
    NAMED("number", stream, id, I64),
    FIELD(stream, context, I64),
    FIELD(stream, priority, I32),
    FIELD(stream, kind, U8),
};

static const struct column shape_columns[] = {
    NAMED("grid_x", shape, grid[0], U32),
    NAMED("grid_y", shape, grid[1], U32),
    NAMED("grid_z", shape, grid[2], U32),
    NAMED("block_x", shape, block[0], U32),
    NAMED("block_y", shape, block[1], U32),
    NAMED("block_z", shape, block[2], U32),
    NAMED("cluster_x", shape, cluster[0], U32),
    NAMED("cluster_y", shape, cluster[1], U32),
    NAMED("cluster_z", shape, cluster[2], U32),
    FIELD(shape, registers, U32),
    FIELD(shape, shared_bytes, U32),
    FIELD(shape, priority, I16),
    FIELD(shape, bytes, I64),
    FIELD(shape, direction, U8),
    FIELD(shape, flags, U8),
};

static const struct column collective_columns[] = {
    NAMED("communicator", collective, group, U32),
    FIELD(collective, sequence, I64),
    ADDED(collective, kind, U8),
    ADDED(collective, bytes, I64),
    ADDED(collective, ranks, U32),
    ADDED(collective, flags, U8),
};

static const struct column step_columns[] = {
    FIELD(step, start_ns, I64),
    NAMED("duration_ns", step, end_ns, DURATION),
    FIELD(step, idle_ns, I64),
    FIELD(step, name, U32),
    FIELD(step, thread, U32),
    FIELD(step, number, U32),
    NAMED("phase", step, group, U32),
    FIELD(step, flags, U8),
};

static const struct column stack_frame_columns[] = {
    ADDED(stack_frame, caller, INDEX),
    FIELD(stack_frame, file, U32),
    FIELD(stack_frame, line, U32),
    FIELD(stack_frame, function, U32),
    FIELD(stack_frame, kind, U8),
};

static const struct column call_columns[] = {
    FIELD(call, start_ns, I64),
    NAMED("duration_ns", call, end_ns, DURATION),
    FIELD(call, name, U32),
    FIELD(call, thread, U32),
    FIELD(call, correlation, I64),
    FIELD(call, role, U8),
    FIELD(call, stream, INDEX),
    FIELD(call, record, INDEX),
    FIELD(call, owner, INDEX),
    FIELD(call, step, INDEX),
    FIELD(call, flags, U8),
    FIELD(call, overhead_ns, U32),
    FIELD(call, framework_events, U16),
    FIELD(call, python_events, U16),
    ADDED(call, stack, INDEX),
    ADDED(call, gil_samples, U8),
    ADDED(call, gil_held, U8),
};

static const struct column op_columns[] = {
    FIELD(op, start_ns, I64),
    NAMED("duration_ns", op, end_ns, DURATION),
    FIELD(op, kind, U8),
    FIELD(op, name, U32),
    FIELD(op, stream, U32),
    FIELD(op, call, INDEX),
    FIELD(op, correlation, I64),
    FIELD(op, shape, U32),
    FIELD(op, step, INDEX),
    FIELD(op, channel, CHANNEL),
    FIELD(op, node, INDEX),
    FIELD(op, collective, INDEX),
    FIELD(op, flags, U8),
    FIELD(op, alone_ns, I64),
    ADDED(op, stack, INDEX),
};

static const struct column annotation_columns[] = {
    FIELD(annotation, start_ns, I64),
    NAMED("duration_ns", annotation, end_ns, DURATION),
    FIELD(annotation, name, U32),
    FIELD(annotation, thread, U32),
};

static const struct column sample_columns[] = {
    ADDED(sample, start_ns, I64),
    NAMED("duration_ns", sample, end_ns, DURATION),
    FIELD(sample, thread, U32),
    FIELD(sample, stack, U32),
};

static const struct column edge_columns[] = {
    FIELD(edge, src, U32),
    FIELD(edge, dst, U32),
    FIELD(edge, kind, U8),
};

const struct stored_table stored_tables[] = {
    TABLE(meta, meta),
    TABLE(anomaly, anomalies),
    TABLE(process, processes),
    TABLE(thread, threads),
    TABLE(device, devices),
    TABLE(stream, streams),
    TABLE(shape, shapes),
    TABLE(collective, collectives),
    TABLE(step, steps),
    TABLE(stack_frame, frames),
    TABLE(call, calls),
    TABLE(op, ops),
    TABLE(annotation, annotations),
    TABLE(sample, samples),
    TABLE(edge, edges),
    {0},
};
/* clang-format on */

const struct stored_words stored_words[] = {
    {"stored_stream_kind", stream_kind_names, STREAM_KINDS},
    {"stored_direction", direction_names, DIRECTIONS},
    {"stored_op_kind", op_kind_names, OP_KINDS},
    {"stored_call_role", call_role_names, CALL_ROLES},
    {"stored_edge_kind", edge_kind_names, EDGE_KINDS},
    {0},
};

struct rows stored_rows(const void *owner, const struct stored_table *table)
{
    struct rows rows;

    memcpy(&rows, (const char *)owner + table->array_offset, sizeof rows);
    return rows;
}

static void stored_rows_replace(void *owner, const struct stored_table *table, struct rows rows)
{
    memcpy((char *)owner + table->array_offset, &rows, sizeof rows);
}

void stored_rows_clear(void *owner, const struct stored_table *table)
{
    struct rows rows = stored_rows(owner, table);

    rows.count = 0;
    stored_rows_replace(owner, table, rows);
}

void *stored_row_add(void *owner, const struct stored_table *table)
{
    struct rows rows = stored_rows(owner, table);

    if (rows.count == rows.capacity)
        rows.items = memory_need(
            array_try_grow(rows.items, &rows.capacity, (size_t)rows.count + 1, table->row_bytes));

    void *row = memset(rows.items + rows.count++ * table->row_bytes, 0, table->row_bytes);

    stored_rows_replace(owner, table, rows);
    return row;
}

bool column_get(const struct column *column, const void *row, int64_t *value)
{
    const void *field = (const char *)row + column->offset;

    switch (column->type) {
    case COLUMN_I64:
        *value = *(const int64_t *)field;
        break;
    case COLUMN_DURATION:
        *value = *(const int64_t *)field - *(const int64_t *)row;
        break;
    case COLUMN_I32:
        *value = *(const int32_t *)field;
        break;
    case COLUMN_I16:
        *value = *(const int16_t *)field;
        break;
    case COLUMN_U32:
    case COLUMN_INDEX:
        *value = *(const uint32_t *)field;
        return column->type == COLUMN_U32 || *value != NONE;
    case COLUMN_U16:
    case COLUMN_CHANNEL:
        *value = *(const uint16_t *)field;
        return column->type == COLUMN_U16 || *value != NO_CHANNEL;
    case COLUMN_U8:
        *value = *(const uint8_t *)field;
        break;
    }
    return true;
}

EMBED(schema_views_sql, "trace/store/views.sql");
EMBED(schema_indexes_sql, "trace/store/indexes.sql");
