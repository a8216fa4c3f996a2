"""An embedding server: two threads serve requests of uneven length that arrive at random.

A step is a request, from when a thread takes it until its result is on the host.
"""

import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import torch
from clock import Clock
from transformers import BertConfig, BertModel

device = "cuda" if torch.cuda.is_available() else "cpu"
torch.manual_seed(0)
config = BertConfig(hidden_size=512, num_hidden_layers=6, num_attention_heads=8)
model = BertModel(config).to(device, torch.float16).eval()
local = threading.local()
clock = Clock()


def start_thread():
    local.stream = torch.Stream(device)


@torch.inference_mode()
def embed(tokens):
    start = time.perf_counter()
    with local.stream:
        embedding = model(tokens.to(device)).last_hidden_state.mean(1).cpu()
    clock.seconds.append(time.perf_counter() - start)
    return embedding


arrivals = random.Random(0)
with ThreadPoolExecutor(2, initializer=start_thread) as pool:
    for warm_up in [pool.submit(embed, torch.ones(1, 64, dtype=torch.long)) for _ in range(4)]:
        warm_up.result()
    replies = []
    for _ in range(96):
        request = torch.randint(config.vocab_size, (1, arrivals.randrange(16, 400)))
        replies.append(pool.submit(embed, request))
        time.sleep(arrivals.expovariate(1 / 0.03))
print(f"served {len([reply.result() for reply in replies])} requests")
clock.report()
