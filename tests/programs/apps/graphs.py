"""A training step as one CUDA graph, for the programs' --graph."""

import torch


def graphed(step, *inputs):
    """What runs `step` as a graph, on copies of its arguments in `inputs`."""
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        for _ in range(3):
            step(*inputs)
    torch.cuda.current_stream().wait_stream(stream)
    # A DataLoader's thread may pin memory meanwhile.
    with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
        result = step(*inputs)

    def launch(*arguments):
        for target, source in zip(inputs, arguments, strict=True):
            target.copy_(source)
        graph.replay()
        return result

    launch.step = step  # The graph needs the tensors that only this may hold.
    return launch
