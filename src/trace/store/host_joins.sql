-- The conditions on end_awaited lead from an awaited op to its joins, and those on a.id back.
drop view edge;

create view edge as -- op dst waits for op src
select e.src, e.dst, (select text from stored_edge_kind where id = e.kind) as kind
from stored_edge e
union all
select a.op, j.op, (select text from stored_edge_kind where id = a.kind)
from stored_host_join j join stored_awaited_op a
    on a.id >= j.first_awaited and a.id < j.end_awaited and j.end_awaited <= a.superseded
where (select stream from stored_op where id = a.op) != (select stream from stored_op where id = j.op)
    and not exists (select 1 from stored_edge e where e.dst = j.op and +e.src = a.op
        and e.kind != (select id from stored_edge_kind where text = 'data'));
