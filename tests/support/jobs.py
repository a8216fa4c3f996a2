"""Profiles of a distributed job whose ranks launch everything on one stream.

The true collective of each kernel is its `shared memory`, which the importer does not look at.
"""

import random
from collections import Counter, defaultdict

from foreign import START_US, Torch
from harness import rows

ALL_REDUCE = "ncclDevKernel_AllReduce_Sum_bf16_RING_LL(ncclDevKernelArgsStorage<4096ul>)"
SEND_RECV = "ncclDevKernel_SendRecv(ncclDevKernelArgsStorage<4096ul>)"


class Job:
    """`named` logs what PyTorch says of collectives; compute varies by the part `jitter`."""

    def __init__(self, ranks, named=False, jitter=0.2, seed=1, host=lambda rank: "node"):
        self.profiles = [
            Torch(distributedInfo={"rank": rank}, host_name=host(rank)) for rank in range(ranks)
        ]
        self.named, self.jitter, self.chance = named, jitter, random.Random(seed)
        self.free = [START_US + 10_000] * ranks
        self.count, self.sequences = 0, Counter()

    def _kernel(self, rank, name, end, **args):
        profile, start = self.profiles[rank], self.free[rank] + 1
        profile.now = start - 6
        profile.call("cudaLaunchKernel")
        profile.op(name, 7, start, end - start, grid=[8, 1, 1], **args)
        self.free[rank] = end

    def compute(self, rank, duration):
        varied = duration * (1 + self.jitter * self.chance.uniform(-1, 1))
        self._kernel(rank, "gemm", self.free[rank] + round(varied))

    def _meet(self, group, name, duration, tags):
        end = max(self.free[rank] for rank in group) + duration
        self.count += 1
        for rank in group:
            known = {"shared memory": self.count, **(tags(rank) if self.named else {})}
            self._kernel(rank, name, end + self.chance.randrange(3), **known)

    def _tags(self, kind, group):
        return {
            "Collective name": kind,
            "Process Group Name": "0",
            "Process Group Ranks": str(list(group)),
            "Group size": len(group),
            "In msg nelems": 1000,
            "Out msg nelems": 1000,
            "dtype": "BFloat16",
        }

    def collective(self, group, duration=50, name=ALL_REDUCE, kind="allreduce"):
        self.sequences[tuple(group)] += 1
        tags = self._tags(kind, group) | {"Seq": self.sequences[tuple(group)]}
        self._meet(group, name, duration, lambda rank: tags)

    def send(self, source, target, duration=20, buffered=False):
        world = range(len(self.profiles))
        sides = {
            source: self._tags("send", world) | {"Dst Rank": target, "Seq": self.count},
            target: self._tags("recv", world) | {"Src Rank": source, "Seq": 0},
        }
        if not buffered:
            return self._meet([source, target], SEND_RECV, duration, sides.get)
        self.count += 1
        for rank, tags in sides.items():
            end = max(self.free[source], self.free[rank]) + duration
            self._kernel(rank, SEND_RECV, end, **{"shared memory": self.count}, **tags)

    def skew(self, rank, us):
        for event in self.profiles[rank].events:
            event["ts"] += us

    def save(self, folder):
        folder.mkdir()
        for rank, profile in enumerate(self.profiles):
            profile.save(folder / f"rank{rank}.json")
        return folder


def grid(job, tensor, steps=10):
    """Tensor parallelism within groups of `tensor` neighbours, and data parallelism across them."""
    ranks = len(job.profiles)
    for _ in range(steps):
        for _ in range(4):
            for first in range(0, ranks, tensor):
                for rank in range(first, first + tensor):
                    job.compute(rank, 500)
                job.collective(range(first, first + tensor))
        for rank in range(ranks):
            job.compute(rank, 500)
        for first in range(tensor):
            job.collective(range(first, ranks, tensor), 300)
    return job


def pipeline(job, steps=5, microbatches=4):
    stages = list(range(len(job.profiles)))
    for _ in range(steps):
        for order in stages, stages[::-1]:
            for _ in range(microbatches):
                for stage, following in zip(order, [*order[1:], None], strict=True):
                    job.compute(stage, 600)
                    if following is not None:
                        job.send(stage, following)
    return job


def share_right(trace):
    """The part of the true collectives that the trace has with exactly their ops."""
    true, found = defaultdict(set), defaultdict(set)
    for op, truth, collective in rows(
        trace, "select id, shared_bytes, collective_id from op where shared_bytes"
    ):
        true[truth].add(op)
        found[collective].add(op)
    matched = {frozenset(ops) for ops in found.values()}
    return sum(frozenset(ops) in matched for ops in true.values()) / len(true)


def nccl_ops_count(trace):
    """For a recording of distributed.py: the ops in a whole and true collective, and all."""
    members = rows(
        trace,
        """select c.id, op.rank, iif(c.communicator like 'nccl %' and c.bytes, c.ranks, 0),
            (select a.name from annotation a join annotation_op on annotation_id = a.id
                where op_id = op.id and a.name like 'truth %')
        from op left join collective c on c.id = collective_id
        where op.name like 'ncclDevKernel%'""",
    )
    found = defaultdict(list)
    for collective, *member in members:
        found[collective].append(member)
    right = 0
    for ops in found.values():
        ranks, sizes, truths = map(set, zip(*ops, strict=True))
        right += len(ops) * (sizes == {len(ops)} == {len(ranks)} and len(truths) == 1)
    return right, len(members)
