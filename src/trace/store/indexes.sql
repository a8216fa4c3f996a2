-- Each index on ops or calls costs 15 to 20 bytes an op, so they do double duty: a query for a time
-- window looks into each stream's part of the first, and one for a step into each name's part of
-- the second.
create index stored_op_by_stream on stored_op (stream, start_ns);
create index stored_op_by_name on stored_op (name, step);
create index stored_op_by_call on stored_op (call);
create index stored_op_by_collective on stored_op (collective) where collective is not null;
create index stored_edge_by_src on stored_edge (src);
create index stored_edge_by_dst on stored_edge (dst);
create index stored_annotation_by_name on stored_annotation (name);

-- These tell the planner that a name or a number picks out few rows.
create unique index stored_name_by_text on stored_name (text);
create index stored_stream_by_number on stored_stream (number);

analyze;
