"""Small profiles, laid out as PyTorch's profiler and Nsight Systems write theirs."""

import sqlite3
from contextlib import closing

from harness import rows

from profiles import CALL_US, Writer

BASE_NS = 1_790_000_000_000_000_000
START_US = 5_000_000_000
PID = 321


def named_edges(trace):
    """The edges as (source's name, target's name, kind), without those through the host."""
    return set(
        rows(
            trace,
            "select a.name, b.name, e.kind from edge e join op a on a.id = src"
            " join op b on b.id = dst where e.kind != 'host'",
        )
    )


class Torch(Writer):
    """A PyTorch profile. Calls follow each other; an op starts once its stream is ready.

    `links` is how much a wait says: "full", "ids" (its stream and event) or None.
    """

    def __init__(self, links="full", records=True, **header):
        super().__init__(PID, **{"baseTimeNanoseconds": BASE_NS, **header})
        self.links, self.records = links, records
        self.now, self.event = START_US, 100

    def call(self, name, until=0):
        event = self.add_call(name, max(CALL_US, until - self.now))
        self.now += 1
        return event

    def kernel(self, name, stream=7, dur=100, **args):
        self.call("cudaLaunchKernel")
        start = max(self.now + 2, self.ready.get(stream, 0) + 2)
        return self.op(name, stream, start, dur, grid=[8, 1, 1], block=[128, 1, 1], **args)

    def record(self, stream, event=None):
        if self.records:
            self.call("cudaEventRecord")
        else:
            self.correlation += 1
        self.event += event is None
        return stream, event or self.event, self.correlation, self.ready.get(stream, 0)

    def note(self, name, call, stream, record=None):
        args = {}
        if record:
            source, event, correlation, _ = record
            full = self.links == "full"
            args["wait_on_stream"] = source if full else -1
            args["wait_on_cuda_event_record_corr_id"] = correlation if full else -1
            args["wait_on_cuda_event_id"] = event
        if self.links:
            self.add_on_stream("cuda_sync", name, call["ts"], call["dur"], stream, **args)

    def wait(self, stream, record):
        self.note("Stream Wait Event", self.call("cudaStreamWaitEvent"), stream, record)
        self.ready[stream] = max(self.ready.get(stream, 0), record[3])

    def sync_event(self, record):
        self.note("Event Sync", self.call("cudaEventSynchronize", record[3] + 3), -1, record)

    def query(self, record):
        self.note("Event Sync", self.call("cudaEventQuery"), -1, record)

    def sync(self, stream):
        self.note("Stream Sync", self.call("cudaStreamSynchronize", self.ready[stream] + 3), stream)

    def range(self, name, start):
        self.add("user_annotation", name, start, self.now - start)


def fork_join(profile, steps=3, streams=(13, 17, 21), dur=300):
    """One event forks the branches, and each records one of its own to be joined."""
    for step in range(steps):
        start = profile.now
        profile.kernel("head", dur=dur)
        fork, ends = profile.record(7), []
        for stream in streams:
            profile.wait(stream, fork)
            profile.kernel(f"branch{stream}", stream, dur + stream * dur // 10)
            ends.append(profile.record(stream))
        for end in ends:
            profile.wait(7, end)
        profile.kernel("tail", dur=dur)
        profile.range(f"ProfilerStep#{step}", start)
    return profile


GPU_COLUMNS = "deviceId contextId streamId correlationId globalPid"
ACTIVITY = "CUPTI_ACTIVITY_KIND_"


class Nsight:
    """An export of Nsight Systems. A table has the columns that its rows use."""

    def __init__(self):
        self.tables = {"StringIds": []}
        self.pid, self.correlation = PID, 0

    def row(self, table, **columns):
        self.tables.setdefault(table, []).append(columns)

    def string(self, text):
        self.row("StringIds", id=len(self.tables["StringIds"]) + 1, value=text)
        return len(self.tables["StringIds"])

    def global_id(self, tid=0):
        return 1 << 48 | self.pid << 24 | tid

    def call(self, name, start, end, result=0, again=False):
        self.correlation += not again
        self.row(
            ACTIVITY + "RUNTIME",
            start=start,
            end=end,
            globalTid=self.global_id(self.pid),
            correlationId=self.correlation,
            nameId=self.string(name),
            returnValue=result,
        )

    def gpu(self, kind, stream, **columns):
        where = [0, 1, stream, self.correlation, self.global_id()]
        self.row(ACTIVITY + kind, **dict(zip(GPU_COLUMNS.split(), where, strict=True)) | columns)

    def kernel(self, name, stream, launch, start, end, **columns):
        self.call("cudaLaunchKernel_v7000", launch, launch + 4000)
        self.gpu("KERNEL", stream, start=start, end=end, demangledName=self.string(name), **columns)

    def save(self, path):
        with closing(sqlite3.connect(path)) as db, db:
            for table, table_rows in self.tables.items():
                columns = sorted({key for row in table_rows for key in row}) or ["id", "value"]
                db.execute(f"create table {table} ({', '.join(f'[{c}]' for c in columns)})")
                db.executemany(
                    f"insert into {table} values ({', '.join('?' * len(columns))})",
                    [[row.get(column) for column in columns] for row in table_rows],
                )
        return path


def nsight_sample(events=True):
    """Kernel a, then b on another stream after a wait, a blocking copy, a range and a graph."""
    export = Nsight()
    export.row("TARGET_INFO_SESSION_START_TIME", utcEpochNs=BASE_NS)
    export.row("TARGET_INFO_GPU", id=0, cuDevice=1, name="other", smCount=20, uuid="u-0")
    export.row("TARGET_INFO_GPU", id=1, cuDevice=0, name="A100", smCount=108, uuid="u-1")
    for stream, flag, priority in [(13, 2, 2**32 - 5), (14, 2, 0), (99, 1, 0)]:
        where = {"processId": PID, "contextId": 1, "streamId": stream}
        export.row("TARGET_INFO_CUDA_STREAM", **where, flag=flag, priority=priority)
    export.row("ThreadNames", globalTid=export.global_id(PID), nameId=export.string("train"))
    shape = {"gridX": 4, "blockX": 64, "staticSharedMemory": 16, "dynamicSharedMemory": 32}
    export.kernel("a", 13, 1_000_000, 1_010_000, 1_500_000, **shape)
    export.call("cudaEventRecord_v3020", 1_010_000, 1_011_000)
    if events:
        export.gpu("CUDA_EVENT", 13, eventId=5, eventSyncId=1)
    export.call("cudaStreamWaitEvent_v3020", 1_020_000, 1_021_000)
    times = {"start": 1_020_100, "end": 1_020_900}
    export.gpu("SYNCHRONIZATION", 14, **times, syncType=2, eventId=5, eventSyncId=1)
    export.kernel("b", 14, 1_030_000, 1_503_000, 1_600_000)
    export.call("cudaMemcpy_v3020", 1_040_000, 1_625_000)
    copy = {"bytes": 4096, "copyKind": 2, "srcKind": 2, "dstKind": 0}
    export.gpu("MEMCPY", 14, start=1_602_000, end=1_620_000, **copy)
    export.call("cudaGraphLaunch_v10000", 1_630_000, 1_640_000)
    export.gpu("GRAPH_TRACE", 14, start=1_645_000, end=1_700_000, graphId=3)
    export.call("cudaStreamSynchronize_v3020", 1_650_000, 1_705_000)
    export.gpu("SYNCHRONIZATION", 14, start=1_650_100, end=1_704_000, syncType=2, eventId=2**32 - 1)
    thread = export.global_id(PID)
    export.row(
        "NVTX_EVENTS", start=990_000, end=1_710_000, eventType=59, globalTid=thread, text="step"
    )
    return export
