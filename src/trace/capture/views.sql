-- The public names of a trace with a capture, in the manner of ../views.sql.

create view deed as -- what each captured op did, in order of issue
select d.id, d.op as op_id, (select text from stored_deed_kind where id = d.kind) as kind,
    (select nullif(text, '') from stored_capture_name where id = d.reason) as reason,
    (select n.text from stored_function f join stored_capture_name n on n.id = f.name
        where f.id = d.function) as symbol,
    nullif(d.argument_bytes, 0) as argument_bytes,
    nullif(d.from_address, 0) as from_address, nullif(d.to_address, 0) as to_address,
    nullif(d.rewritten_ns, 0) as rewritten_ns
from stored_deed d;

create view region as -- the captured allocations, by address
select r.id, (select text from stored_region_kind where id = r.kind) as kind,
    (select nullif(text, '') from stored_capture_name where id = r.name) as name,
    r.address, r.address + r.size_bytes as end_address, r.size_bytes as bytes
from stored_region r;

create view host_access as -- the host's accesses to the pinned memory of an op that it had launched
select d.op as op_id, a.time_ns, a.address, a.size_bytes as bytes,
    case a.access when 1 then 'read' else 'write' end as access
from stored_host_access a join stored_deed d on d.id = a.deed;
