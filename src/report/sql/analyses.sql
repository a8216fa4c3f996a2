-- The analyses, whose tables analyses.c fills once a query reads one. Each stands behind a view, as
-- SQLite does not report the reading of a table whose columns only USING or NATURAL names.

create temp table found_op_wait (
    op_id integer primary key, cause text, blocker_id integer, wait_ns integer, slack_ns integer);

create temp view op_wait as -- why each op started when it did, and how much later it could have
select * from found_op_wait;

create temp table found_critical_path (
    id integer primary key, kind text, start_ns integer, end_ns integer, duration_ns integer,
    op_id integer, call_id integer);

create temp view critical_path as -- the chain of ops, latencies, calls and gaps that sets the span
select * from found_critical_path;

create temp table found_idle (
    id integer primary key, cause text, start_ns integer, end_ns integer, duration_ns integer,
    op_id integer, gpu integer);

create temp view idle as -- each interval in which a GPU ran nothing, and the op that it ran next
select * from found_idle;
