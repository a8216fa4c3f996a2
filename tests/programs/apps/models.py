"""Small language models with random weights."""

import torch
from transformers import LlamaConfig, LlamaForCausalLM, MixtralConfig, MixtralForCausalLM

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
VOCABULARY = 8192
SIZES = {
    "vocab_size": VOCABULARY,
    "hidden_size": 512,
    "intermediate_size": 1408,
    "num_attention_heads": 8,
    "num_key_value_heads": 4,
    "eos_token_id": None,
}


def llama(layers):
    torch.manual_seed(0)
    return LlamaForCausalLM(LlamaConfig(num_hidden_layers=layers, **SIZES))


def mixtral(layers):
    torch.manual_seed(0)
    config = MixtralConfig(
        num_hidden_layers=layers, num_local_experts=8, experts_implementation="eager", **SIZES
    )
    return MixtralForCausalLM(config)


def tokens(*shape):
    return torch.randint(VOCABULARY, shape)
