"""inference.py MODEL [STEPS]: inference in one CUDA graph, with other inputs at each step.

It prints a hash of all outputs, which is the same in every run, and the time of a step.
"""

import hashlib
import sys

import torch
from clock import Clock
from graphs import graphed
from models import DEVICE, SIZES, VOCABULARY
from torch import nn

BATCH = 4
DTYPE = torch.float16 if DEVICE == "cuda" else torch.float32
INPUTS = 16
CONTEXT = 256


def prepared(model):
    return model.to(DEVICE, DTYPE).eval()


def randoms(*shape):
    return [(torch.randn(shape).to(DEVICE, DTYPE),) for _ in range(INPUTS)]


def token_ids(*shape):
    return [(torch.randint(VOCABULARY, shape).to(DEVICE),) for _ in range(INPUTS)]


def in_graph(step, inputs):
    first = [tensor.clone() for tensor in inputs[0]]
    return (graphed(step, *first) if DEVICE == "cuda" else step), inputs


def vision(model, inputs):
    """Untrained batch norms let half-precision values overflow, and NaNs would hide any error."""
    with torch.no_grad():
        for module in model.modules():
            if isinstance(module, nn.BatchNorm2d):
                module.momentum = 1.0
        model.to(DEVICE).train()(inputs[0][0].float())
    return in_graph(prepared(model), inputs)


def inception():
    from torchvision.models import inception_v3

    return vision(inception_v3(aux_logits=False, init_weights=False), randoms(BATCH, 3, 299, 299))


def googlenet():
    from torchvision.models import googlenet

    return vision(googlenet(aux_logits=False, init_weights=False), randoms(BATCH, 3, 224, 224))


def llama():
    """A decoding step with a static cache, at another position each time."""
    from transformers import LlamaConfig, LlamaForCausalLM, StaticCache

    sizes = SIZES | {"hidden_size": 1024, "intermediate_size": 2816}
    config = LlamaConfig(num_hidden_layers=6, **sizes)
    model = prepared(LlamaForCausalLM(config))
    cache = StaticCache(config=config, max_cache_len=CONTEXT)
    places = torch.arange(CONTEXT, device=DEVICE)

    def step(ids, position):
        # Newer releases keep the position in the cache, and take no cache_position.
        for layer in cache.layers:
            if torch.is_tensor(getattr(layer, "cumulative_length", None)):
                layer.cumulative_length.copy_(position.view_as(layer.cumulative_length))
        return model(
            ids,
            attention_mask=(places <= position).expand(BATCH, 1, 1, CONTEXT),
            position_ids=position.expand(BATCH, 1),
            cache_position=position,
            past_key_values=cache,
        ).logits

    inputs = [(*ids, places[i : i + 1].clone()) for i, ids in enumerate(token_ids(BATCH, 1))]
    return in_graph(step, inputs)


class Experts(nn.Module):
    """Each expert takes the tokens that suit it best, so every input is routed differently."""

    def __init__(self, width=256, count=8, capacity=32):
        super().__init__()
        self.capacity = capacity
        self.router = nn.Linear(width, count)
        self.experts = nn.ModuleList(
            nn.Sequential(nn.Linear(width, 2 * width), nn.GELU(), nn.Linear(2 * width, width))
            for _ in range(count)
        )

    def forward(self, tokens):
        weights, chosen = self.router(tokens).softmax(-1).t().topk(self.capacity)
        mixed = tokens.clone()
        for expert, weight, rows in zip(self.experts, weights, chosen, strict=True):
            mixed[rows] += weight[:, None] * expert(tokens[rows])
        return mixed


def experts():
    return in_graph(prepared(nn.Sequential(Experts(), Experts())), randoms(128, 256))


class Towers(nn.Module):
    def __init__(self, width=256):
        super().__init__()
        self.towers = nn.ModuleList(
            nn.Sequential(
                *(nn.Sequential(nn.Linear(width, width), nn.LayerNorm(width)) for _ in range(4))
            )
            for _ in range(4)
        )

    def forward(self, features):
        return torch.cat([tower(features) for tower in self.towers], -1)


def compiled():
    """Without autotuning, whose choices would change the last bits from run to run."""
    from torch._inductor import config

    config.triton.autotune_pointwise = False
    return torch.compile(prepared(Towers()), mode="reduce-overhead"), randoms(64, 256)


MODELS = {build.__name__: build for build in (inception, googlenet, llama, experts, compiled)}


@torch.no_grad()
def main(name, steps=1000):
    torch.manual_seed(0)
    step, inputs = MODELS[name]()
    clock, digest = Clock(), hashlib.sha256()
    for i in range(int(steps)):
        clock.restart()
        clock.tick()
        output = step(*inputs[i % len(inputs)])
        if DEVICE == "cuda":
            torch.cuda.synchronize()
        clock.tick()
        values = output.cpu().numpy()
        digest.update(values)
    assert abs(values).max() < float("inf"), "the outputs are not finite"
    print("outputs:", digest.hexdigest())
    clock.report()


if __name__ == "__main__":
    main(*sys.argv[1:])
