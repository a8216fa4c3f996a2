"""`weir import` on the trace JSON of XLA's profiler."""

import gzip
import json

from harness import rows, weir

HOST, GPU = 701, 2
KERNEL = "regs:16 static_shared:8 dynamic_shared:32 grid:8,2,1 block:128,1,1 occ_pct:100"
COPY = "kind_src:pageable kind_dst:device size:4096 dest:0 async:1"


def event(pid, tid, name, ts, dur, **args):
    return {"ph": "X", "pid": pid, "tid": tid, "name": name, "ts": ts, "dur": dur, "args": args}


def profile():
    events = [
        {"ph": "M", "pid": GPU, "name": "process_name", "args": {"name": "/device:GPU:1"}},
        {"ph": "M", "pid": HOST, "name": "process_name", "args": {"name": "/host:CPU"}},
    ]
    for step in range(3):
        now, ids = 1000 * step + 50, [str(3 * step + i) for i in (1, 2, 3)]
        events += [
            event(HOST, 9, "train", now, 900, step_num=str(step)),
            event(HOST, 9, "$train.py:7 update", now + 1, 800),
            event(HOST, 9, "MemcpyH2D", now + 10, 5, correlation_id=ids[0], memcpy_details=COPY),
            event(GPU, 14, "MemcpyH2D", now + 20, 10, correlation_id=ids[0], memcpy_details=COPY),
            event(HOST, 9, "loop_add_fusion", now + 30, 5, correlation_id=ids[1]),
            event(
                GPU,
                13,
                "loop_add_fusion",
                now + 40,
                70,
                correlation_id=ids[1],
                kernel_details=KERNEL,
            ),
            event(HOST, 9, "cuGraphLaunch (CudaGraph:2)", now + 50, 5, correlation_id=ids[2]),
            event(GPU, 13, "gemm", now + 111, 500, correlation_id=ids[2], kernel_details=KERNEL),
            event(GPU, 3735928562, "jit_update(7)", now + 40, 571, hlo_module="jit_update"),
        ]
    return json.dumps({"displayTimeUnit": "ns", "traceEvents": [*events, {}]}).encode()


def test_the_folder_that_jax_writes(tmp_path):
    run = tmp_path / "logs" / "plugins" / "profile" / "2026_01_01_00_00_00"
    run.mkdir(parents=True)
    (run / "node.trace.json.gz").write_bytes(gzip.compress(profile()))
    (run / "perfetto_trace.json.gz").write_bytes(gzip.compress(profile()))
    (run / "node.xplane.pb").write_bytes(b"\n\x7b\x12\x09/host:CPU")
    trace = tmp_path / "t.sqlite"
    assert not weir("import", tmp_path / "logs", "-o", trace).stderr
    assert rows(
        trace,
        """select o.kind, device, o.stream, o.duration_ns, c.name, grid_y, shared_bytes, bytes,
            direction, pageable from op o join call c on c.id = call_id where o.step = 1""",
    ) == [
        ("copy", 1, 14, 10_000, "cudaMemcpyAsync", None, 0, 4096, "HtoD", 1),
        ("kernel", 1, 13, 70_000, "cudaLaunchKernel", 2, 40, None, None, 0),
        ("kernel", 1, 13, 500_000, "cudaGraphLaunch", 2, 40, None, None, 0),
    ]
    assert rows(trace, "select count(*) from op") == [(9,)]
    assert rows(trace, "select start_ns from step") == [(0,), (1_000_000,), (2_000_000,)]
    assert rows(trace, "select value from meta where key = 'producer'") == [("xla",)]
