"""Training a small transformer with Flax and Optax.

--augment spends some milliseconds on each batch.
"""

import sys

import jax
import numpy
import optax
from clock import Clock
from flax import linen


class Model(linen.Module):
    @linen.compact
    def __call__(self, tokens):
        x = linen.Embed(4096, 256)(tokens)
        for _ in range(3):
            x += linen.SelfAttention(4)(linen.LayerNorm()(x))
            x += linen.Dense(256)(linen.gelu(linen.Dense(1024)(linen.LayerNorm()(x))))
        return linen.Dense(4096)(x)


@jax.jit
def train_step(parameters, state, tokens):
    def compute_loss(parameters):
        logits = model.apply(parameters, tokens[:, :-1])
        return optax.softmax_cross_entropy_with_integer_labels(logits, tokens[:, 1:]).mean()

    loss, gradients = jax.value_and_grad(compute_loss)(parameters)
    updates, state = optimizer.update(gradients, state, parameters)
    return optax.apply_updates(parameters, updates), state, loss


model, optimizer, random = Model(), optax.adamw(1e-3), numpy.random.default_rng(0)
parameters = model.init(jax.random.key(0), numpy.zeros((32, 128), "int32"))
state = optimizer.init(parameters)
clock = Clock()
for _ in range(100):
    batch = random.integers(4096, size=(32, 129), dtype="int32")
    if "--augment" in sys.argv:
        samples = random.integers(4096, size=(32, 129, 256), dtype="int32")
        batch = numpy.median(samples, axis=-1).astype("int32")
    parameters, state, loss = train_step(parameters, state, batch)
    latest = float(loss)
    clock.tick()
print(f"loss {latest:.3f}")
clock.report()
