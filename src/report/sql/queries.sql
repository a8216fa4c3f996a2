-- The named queries. `weir sql TRACE` lists each with the comment on its first line. Those that
-- group all ops or calls read the stored tables, as numbers sort several times faster than names.

create temp view kernels as -- GPU time by kernel, the most first
select short_name(n.text) as name, count, total_ns, total_ns / count as mean_ns, max_ns,
    round(100.0 * total_ns / sum(total_ns) over (), 1) as percent
from (select name, count(*) as count, sum(duration_ns) as total_ns, max(duration_ns) as max_ns
    from stored_op not indexed
    where kind = (select id from stored_op_kind where text = 'kernel') group by name) o
    join stored_name n on n.id = o.name
order by total_ns desc;

create temp view streams as -- ops and their time on each stream
select pid, rank, device, stream, ops, total_ns, op.start_ns, o.end_ns
from (select min(id) as first, count(*) as ops, sum(duration_ns) as total_ns,
    max(start_ns + duration_ns) as end_ns from stored_op group by stream) o
    join op on op.id = o.first
order by rank, pid, device, stream;

create temp view copies as -- copies by direction and kind of host memory, with their speed
select direction, pageable, count(*) as count, sum(bytes) as bytes, sum(duration_ns) as total_ns,
    round(total(bytes) / sum(duration_ns), 2) as gb_per_s
from op where kind = 'copy' group by direction, pageable order by total_ns desc;

create temp view calls as -- host time by CUDA call
select (select text from stored_name where id = c.name) as name, count(*) as count,
    sum(duration_ns) as total_ns, sum(duration_ns) / count(*) as mean_ns, max(duration_ns) as max_ns
from stored_call c group by c.name order by total_ns desc;

create temp view ranges as -- the GPU work that each range launched
select a.name, count(distinct a.id) as instances, count(*) as ops, sum(o.duration_ns) as total_ns
from (select id, name, end_ns, max(end_ns) over (partition by rank, pid, tid, name order by id
    rows between unbounded preceding and 1 preceding) as outer_end_ns from annotation) a
    join annotation_op l on l.annotation_id = a.id join op o on o.id = l.op_id
where a.end_ns > a.outer_end_ns is not false -- one inside a namesake would count its ops twice
group by a.name order by total_ns desc;

create temp view steps as -- each step's time on the host, and the GPU work that it launched
select s.id, s.pid, s.tid, s.number, s.steady, s.duration_ns as host_ns, coalesce(ops, 0) as ops,
    total_ns, span_ns
from step s left join (select step, count(*) as ops, sum(duration_ns) as total_ns,
    max(start_ns + duration_ns) - min(start_ns) as span_ns from stored_op not indexed group by step)
    o on o.step = s.id
order by s.id;

create temp view dependencies as -- how often each stream waits for each other one
select b.pid, a.stream as from_stream, b.stream as to_stream, e.kind, count(*) as count
from edge e join op a on a.id = e.src join op b on b.id = e.dst
group by 1, 2, 3, 4 order by count desc, 1, 2, 3;

create temp view critical as -- what the critical path is made of
select p.kind, short_name(case p.kind when 'op' then o.name when 'call' then c.name end) as name,
    count(*) as count, sum(p.duration_ns) as total_ns,
    round(100.0 * sum(p.duration_ns) / sum(sum(p.duration_ns)) over (), 1) as percent
from critical_path p left join op o on o.id = p.op_id left join call c on c.id = p.call_id
group by p.kind, case p.kind when 'op' then o.name when 'call' then c.name end
order by total_ns desc;

create temp view stalls as -- each GPU's idle time by cause
select gpu, cause, count(*) as count, sum(duration_ns) as total_ns, max(duration_ns) as max_ns
from idle group by gpu, cause order by gpu, total_ns desc;
