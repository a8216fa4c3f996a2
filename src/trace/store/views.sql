-- The public names. `weir sql` lists each with the comment on its first line.
--
-- In the large views, a column that an index serves comes from a left join. SQLite starts from the
-- joined table only when a query compares that column; with inner joins it would return rows by
-- name in place of by time, and find quadratic plans for some joins. The other columns come from
-- subqueries, which cost nothing unless they are asked for.

create view meta as -- how the trace was made
select k.text as key, v.text as value
from stored_meta m join stored_name k on k.id = m.key join stored_name v on v.id = m.value;

create view anomaly as -- records that were dropped, repaired or guessed
select k.text as kind, a.count, d.text as detail
from stored_anomaly a join stored_name k on k.id = a.kind join stored_name d on d.id = a.detail;

create view process as -- each process
select p.pid, nullif(p.rank, -1) as rank,
    (select text from stored_name where id = p.host) as host,
    (select text from stored_name where id = p.program) as program,
    nullif(p.queues, 0) as queues
from stored_process p;

create view thread as -- each host thread
select p.pid, nullif(p.rank, -1) as rank, t.tid,
    (select text from stored_name where id = t.name) as name
from stored_thread t join stored_process p on p.id = t.process;

create view device as -- each GPU, as each process sees it
select d.ordinal as id, p.pid, nullif(p.rank, -1) as rank, d.gpu,
    (select text from stored_name where id = d.name) as name,
    d.compute_major, d.compute_minor, d.sm_count, d.copy_engines, d.memory_bytes,
    d.memory_bytes_per_s, d.l2_bytes, d.threads_per_sm, d.blocks_per_sm, d.registers_per_sm,
    d.shared_bytes_per_sm
from stored_device d join stored_process p on p.id = d.process;

create view stream as -- each stream of each device
select s.number as id, p.pid, nullif(p.rank, -1) as rank, d.ordinal as device, s.context,
    s.priority, (select text from stored_stream_kind where id = s.kind) as kind
from stored_stream s
    join stored_device d on d.id = s.device join stored_process p on p.id = d.process;

create view step as -- each turn of a worker's loop
select s.id, p.pid, nullif(p.rank, -1) as rank, t.tid, s.number,
    (select text from stored_name where id = s.name) as name,
    s.start_ns, s.start_ns + s.duration_ns as end_ns, s.duration_ns, s.idle_ns, s.phase,
    s.flags & 1 != 0 as steady, s.flags & 2 != 0 as captured
from stored_step s
    join stored_thread t on t.id = s.thread join stored_process p on p.id = t.process;

create view call as -- calls into CUDA, in order of start
select c.id,
    (select p.pid from stored_thread t join stored_process p on p.id = t.process
        where t.id = c.thread) as pid,
    (select nullif(p.rank, -1) from stored_thread t join stored_process p on p.id = t.process
        where t.id = c.thread) as rank,
    (select tid from stored_thread where id = c.thread) as tid,
    (select text from stored_name where id = c.name) as name,
    c.start_ns, c.start_ns + c.duration_ns as end_ns, c.duration_ns, c.correlation,
    (select text from stored_call_role where id = c.role) as role,
    (select number from stored_stream where id = c.stream) as stream,
    c.record as record_id,
    (select tid from stored_thread where id = c.owner) as owner_tid,
    c.step, c.flags & 3 != 0 as blocking, c.flags & 4 != 0 as inferred, c.overhead_ns
from stored_call c;

create view op as -- kernels, copies and other GPU work, in order of start
select o.id, (select text from stored_op_kind where id = o.kind) as kind, n.text as name,
    (select nullif(p.rank, -1) from stored_device d join stored_process p on p.id = d.process
        where d.id = s.device) as rank,
    (select p.pid from stored_device d join stored_process p on p.id = d.process
        where d.id = s.device) as pid,
    (select ordinal from stored_device where id = s.device) as device,
    s.number as stream, o.start_ns, o.start_ns + o.duration_ns as end_ns, o.duration_ns,
    o.correlation, o.call as call_id, o.step,
    (select nullif(grid_x, 0) from stored_shape where id = o.shape) as grid_x,
    (select nullif(grid_y, 0) from stored_shape where id = o.shape) as grid_y,
    (select nullif(grid_z, 0) from stored_shape where id = o.shape) as grid_z,
    (select nullif(block_x, 0) from stored_shape where id = o.shape) as block_x,
    (select nullif(block_y, 0) from stored_shape where id = o.shape) as block_y,
    (select nullif(block_z, 0) from stored_shape where id = o.shape) as block_z,
    (select nullif(cluster_x, 0) from stored_shape where id = o.shape) as cluster_x,
    (select nullif(cluster_y, 0) from stored_shape where id = o.shape) as cluster_y,
    (select nullif(cluster_z, 0) from stored_shape where id = o.shape) as cluster_z,
    (select nullif(registers, 0) from stored_shape where id = o.shape) as registers,
    (select shared_bytes from stored_shape where id = o.shape) as shared_bytes,
    (select coalesce(nullif(priority, 0), s.priority) from stored_shape where id = o.shape)
        as priority,
    (select flags & 2 != 0 from stored_shape where id = o.shape) as cooperative,
    (select flags & 4 != 0 from stored_shape where id = o.shape) as programmatic,
    (select nullif(bytes, 0) from stored_shape where id = o.shape) as bytes,
    (select nullif(w.text, '') from stored_shape h join stored_direction w on w.id = h.direction
        where h.id = o.shape) as direction,
    (select flags & 1 != 0 from stored_shape where id = o.shape) as pageable,
    o.channel, o.node, o.collective as collective_id, nullif(o.alone_ns, 0) as alone_ns,
    o.flags & 1 != 0 as suspect, o.flags & 2 != 0 as migration, o.flags & 4 != 0 as stand_in,
    (select t.text from stored_call c join stored_stack_frame f on f.id = c.stack and f.kind = 4
        join stored_name t on t.id = f.function where c.id = o.call) as operator,
    (select iif(o.flags & 16, 0, min(max(p.start_ns) - o.start_ns, o.duration_ns))
        from stored_op p
        where p.collective = o.collective group by p.collective having count(*) > 1) as wait_ns,
    (select iif(o.flags & 16, o.duration_ns, max(o.start_ns + o.duration_ns - max(p.start_ns), 0))
        from stored_op p
        where p.collective = o.collective group by p.collective having count(*) > 1) as transfer_ns
from stored_op o
    left join stored_name n on n.id = o.name left join stored_stream s on s.id = o.stream;

-- Each stack is unfolded once, however many calls have it. Operators are not counted as frames.
create view site as -- the frames of each call's stack, from the inside out
with recursive unfolded (stack, frame, depth) as (
    select id, id, 0 from stored_stack_frame where id in (select stack from stored_call)
    union all
    select u.stack, f.caller, u.depth + (f.kind != 4)
    from unfolded u join stored_stack_frame f on f.id = u.frame and f.caller < f.id)
select c.id as call_id, u.depth, (select text from stored_name where id = f.file) as file,
    nullif(f.line, 0) as line,
    (select nullif(text, '') from stored_name where id = f.function) as function,
    f.kind = 0 as user
from stored_call c join unfolded u on u.stack = c.stack
    join stored_stack_frame f on f.id = u.frame and f.kind != 4;

create view edge as -- op dst waits for op src
select e.src, e.dst, (select text from stored_edge_kind where id = e.kind) as kind
from stored_edge e;

create view collective as -- operations that join several ranks' ops
select c.id, (select text from stored_name where id = c.communicator) as communicator, c.sequence,
    case c.kind when 1 then 'all_reduce' when 2 then 'all_gather' when 3 then 'reduce_scatter'
        when 4 then 'all_to_all' when 5 then 'broadcast' when 6 then 'reduce'
        when 7 then 'send_recv' when 8 then 'barrier' end as kind,
    nullif(c.bytes, 0) as bytes, nullif(c.ranks, 0) as ranks
from stored_collective c;

create view annotation as -- NVTX and record_function ranges
select a.id,
    (select p.pid from stored_thread t join stored_process p on p.id = t.process
        where t.id = a.thread) as pid,
    (select nullif(p.rank, -1) from stored_thread t join stored_process p on p.id = t.process
        where t.id = a.thread) as rank,
    (select tid from stored_thread where id = a.thread) as tid,
    n.text as name, a.start_ns,
    a.start_ns + a.duration_ns as end_ns, a.duration_ns
from stored_annotation a left join stored_name n on n.id = a.name;

-- A range leads to its ops quickly, but an op to its ranges only by trying them all. The + closes
-- that second way, and the likelihoods tell the planner that a range holds few of the ops.
create view annotation_op as -- the ops that each range launched
select a.id as annotation_id, +o.id as op_id
from stored_annotation a join stored_annotation_calls r on r.id = a.id
    join stored_op o
        on likelihood(o.call >= r.first_call, 0.01) and likelihood(o.call < r.end_call, 0.01)
    join stored_call c on c.id = +o.call and +a.thread in (c.thread, c.owner);
