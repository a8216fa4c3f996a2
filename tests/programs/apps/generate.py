"""Text generation with transformers. A step is a token.

With --static the cache has a fixed size, and generate() compiles the decoding step.
"""

import sys

import torch
from clock import Clock
from models import DEVICE, llama, tokens
from transformers import StoppingCriteria


class Timer(StoppingCriteria):
    def __call__(self, input_ids, scores, **kwargs):
        clock.tick()
        return False


clock = Clock()
static = "--static" in sys.argv
model = llama(layers=2 if static else 8).to(DEVICE, torch.bfloat16).eval()
for _ in range(3):
    prompt = tokens(4, 64).to(DEVICE)
    clock.restart()
    model.generate(
        prompt,
        attention_mask=torch.ones_like(prompt),
        max_new_tokens=32,
        do_sample=False,
        cache_implementation="static" if static else None,
        stopping_criteria=[Timer()],
    )
clock.report()
