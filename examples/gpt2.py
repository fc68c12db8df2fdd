"""Continue a text with GPT-2, and first fine-tune it on a file if one is given.

    python examples/gpt2.py "The meaning of life is" --train notes.txt

It needs `pip install huggingface_hub tokenizers`, and fetches the weights on the first run.
"""

import argparse
import json
from pathlib import Path

import huggingface_hub
import tokenizers

import lazyframe as lf
import optim
from lazyframe import nn
from lazyframe.nn import functional as F

MODEL = "distilbert/distilgpt2"


class Attention(nn.Module):
    def __init__(self, config):
        width, self.heads = config["n_embd"], config["n_head"]
        self.c_attn, self.c_proj = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.dropout = config["attn_pdrop"]

    def forward(self, x, positions, cache):
        """`cache` is None, or the keys and values so far: (2, batch, heads, length, head width)."""
        packed = self.c_attn(x).reshape(*x.shape[:2], 3, self.heads, -1).transpose(2, 0, 3, 1, 4)
        query, memory = packed[0], packed[1:]
        if cache is not None:
            cache[..., positions, :] = memory
            memory = cache
        is_past = lf.arange(memory.shape[-2], device=x.device) <= positions[:, None]
        dropout = self.dropout if self.training else 0
        mixed = F.scaled_dot_product_attention(query, *memory, is_past, dropout)
        return self.c_proj(mixed.swapaxes(1, 2).reshape(x.shape))


class Block(nn.Module):
    def __init__(self, config):
        width, eps = config["n_embd"], config["layer_norm_epsilon"]
        self.ln_1, self.attn = nn.LayerNorm(width, eps), Attention(config)
        self.ln_2 = nn.LayerNorm(width, eps)
        widen, narrow = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)
        self.mlp = nn.Sequential({"c_fc": widen, "act": nn.GELU("tanh"), "c_proj": narrow})
        self.drop = nn.Dropout(config["resid_pdrop"])

    def forward(self, x, positions, cache):
        x = x + self.drop(self.attn(self.ln_1(x), positions, cache))
        return x + self.drop(self.mlp(self.ln_2(x)))


class GPT2(nn.Module):
    def __init__(self, config):
        self.config, width = config, config["n_embd"]
        self.wte = nn.Embedding(config["vocab_size"], width)
        self.wpe = nn.Embedding(config["n_positions"], width)
        self.drop = nn.Dropout(config["embd_pdrop"])
        self.h = nn.ModuleList(Block(config) for _ in range(config["n_layer"]))
        self.ln_f = nn.LayerNorm(width, config["layer_norm_epsilon"])
        self.lm_head = nn.Linear(width, config["vocab_size"], bias=False)
        self.lm_head.weight = self.wte.weight

    def features(self, tokens, start=0, caches=None):
        positions = start + lf.arange(tokens.shape[1], device=tokens.device)
        x = self.drop(self.wte(tokens) + self.wpe(positions))
        for block, cache in zip(self.h, caches or [None] * len(self.h), strict=True):
            x = block(x, positions, cache)
        return self.ln_f(x)

    def forward(self, tokens):
        return self.lm_head(self.features(tokens))


def fetch(model, name):
    """Return the path of a file of a model, which is a folder or a name on Hugging Face."""
    is_local = Path(model).is_dir()
    return Path(model, name) if is_local else Path(huggingface_hub.hf_hub_download(model, name))


def load_weights(name):
    weights = {}
    for key, tensor in lf.load(fetch(name, "model.safetensors")).items():
        if not key.endswith((".attn.bias", ".masked_bias")):  # those are masks, and no weights
            is_transposed = ".c_" in key  # GPT-2 stores its matrices as (inputs, outputs)
            weights[key.removeprefix("transformer.")] = tensor.T if is_transposed else tensor
    return weights


def load_model(name=MODEL):
    model = GPT2(json.loads(fetch(name, "config.json").read_bytes()))
    model.load_state_dict(load_weights(name))
    return model.eval()


@lf.compile
def next_token(model, tokens, start, caches):
    """Take in tokens at the position `start`, which moves on, and return the likeliest next one."""
    last = model.features(tokens, start, caches)[:, -1:]
    start += tokens.shape[1]
    return lf.argmax(model.lm_head(last), axis=-1)


def generate(model, prompt, count):
    """Yield tokens. There is one compilation for the prompt, and one for all that follow."""
    config, weight = model.config, model.wte.weight
    heads, length = config["n_head"], len(prompt) + count
    shape = (2, 1, heads, length, config["n_embd"] // heads)
    caches = [lf.zeros(shape, weight.dtype, device=weight.device) for _ in model.h]
    tokens, start = (lf.asarray(x, device=weight.device) for x in ([prompt], [0]))
    for _ in range(count):
        tokens = next_token(model, tokens, start, caches)
        yield tokens.item()


def loss(model, tokens):
    logits = model(tokens[:, :-1])
    return F.cross_entropy(logits.reshape(-1, logits.shape[-1]), tokens[:, 1:].ravel())


def fine_tune(model, tokens, steps, lr, batch=4, length=64):
    """Yield the loss of each step, on random stretches of the tokens."""
    tokens = lf.asarray(tokens)
    length = min(length, len(tokens) - 1, model.config["n_positions"])
    adamw = optim.FusedAdamW(model.parameters(), lr)
    schedule = optim.lr_scheduler.CosineAnnealingLR(adamw, steps)

    @lf.compile
    def step():
        starts = lf.random.randint(len(tokens) - length, size=(batch, 1))
        value, grads = lf.value_and_grad(loss)(model, tokens[starts + lf.arange(length + 1)])
        optim.clip_grad_norm_(grads, 1.0)
        adamw.step(grads)
        schedule.step()
        return value

    model.train()
    for _ in range(steps):
        yield float(step())
    model.eval()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("prompt", nargs="?", default="The meaning of life is")
    parser.add_argument("--model", default=MODEL, help="a name on Hugging Face, or a folder")
    parser.add_argument("--tokens", type=int, default=40, help="how many to generate")
    parser.add_argument("--train", type=Path, help="a UTF-8 text to fine-tune on")
    parser.add_argument("--steps", type=int, default=30, help="of fine-tuning")
    parser.add_argument("--lr", type=float, default=1e-4, help="its first learning rate")
    options = parser.parse_args()

    lf.random.seed(0)
    tokenizer = tokenizers.Tokenizer.from_file(str(fetch(options.model, "tokenizer.json")))
    model, prompt = load_model(options.model), tokenizer.encode(options.prompt).ids
    if not 0 < len(prompt) <= (room := model.config["n_positions"]) - options.tokens:
        parser.error(f"the prompt must not be empty, and with --tokens must fit {room} tokens")
    if options.train:
        try:
            corpus = tokenizer.encode(options.train.read_text("utf-8-sig")).ids
        except (OSError, UnicodeError) as error:
            parser.error(f"cannot read {options.train} as UTF-8 text: {error}")
        if len(corpus) < 2 or options.steps < 1:
            parser.error("fine-tuning needs at least two tokens of text, and one step")
        for number, value in enumerate(fine_tune(model, corpus, options.steps, options.lr), 1):
            print(f"step {number}: loss {value:.3f}", flush=True)
    print(tokenizer.decode([*prompt, *generate(model, prompt, options.tokens)]))
    print("compilations for generating:", next_token.cache_info().misses)


if __name__ == "__main__":
    main()
