"""GPT-2 and ResNet-18 in PyTorch, as lean functions of their published weights."""

import torch
from torch.nn import functional as F


def gpt2_features(weights, heads, tokens, positions, caches=None):
    def get(name):
        return weights[f"transformer.{name}"]

    def norm(x, name):
        return F.layer_norm(x, x.shape[-1:], get(f"{name}.weight"), get(f"{name}.bias"))

    def project(x, name):
        return F.linear(x, get(f"{name}.weight"), get(f"{name}.bias"))

    x = F.embedding(tokens, get("wte.weight")) + F.embedding(positions, get("wpe.weight"))
    for n in range(sum(name.endswith("ln_1.bias") for name in weights)):
        packed = project(norm(x, f"h.{n}.ln_1"), f"h.{n}.attn.c_attn")
        packed = packed.unflatten(-1, (3, heads, -1)).permute(2, 0, 3, 1, 4)
        if caches is None:
            mixed = F.scaled_dot_product_attention(*packed, is_causal=True)
        else:
            caches[n][..., positions, :] = packed[1:]
            is_past = torch.arange(caches[n].shape[-2]) <= positions[:, None]
            mixed = F.scaled_dot_product_attention(packed[0], *caches[n], is_past)
        x = x + project(mixed.transpose(1, 2).flatten(2), f"h.{n}.attn.c_proj")
        inner = F.gelu(project(norm(x, f"h.{n}.ln_2"), f"h.{n}.mlp.c_fc"), approximate="tanh")
        x = x + project(inner, f"h.{n}.mlp.c_proj")
    return norm(x, "ln_f")


def gpt2_weights(path):
    from safetensors.torch import load_file

    return {
        name: x.t().contiguous() if ".c_" in name else x
        for name, x in load_file(path).items()
        if not name.endswith(".attn.bias")
    }


def gpt2_next_token(weights, heads, tokens, start, caches):
    last = gpt2_features(weights, heads, tokens, start + torch.arange(tokens.shape[1]), caches)
    start += tokens.shape[1]
    return F.linear(last[:, -1:], weights["transformer.wte.weight"]).argmax(-1)


def gpt2_loss(weights, heads, tokens):
    x = gpt2_features(weights, heads, tokens[:, :-1], torch.arange(tokens.shape[1] - 1))
    logits = F.linear(x, weights["transformer.wte.weight"])
    return F.cross_entropy(logits.flatten(0, 1), tokens[:, 1:].flatten())


def resnet18(weights, x):
    def layer(x, conv, norm, stride):
        filters = weights[f"{conv}.weight"]
        parts = ("running_mean", "running_var", "weight", "bias")
        x = F.conv2d(x, filters, None, stride, filters.shape[-1] // 2)
        return F.batch_norm(x, *(weights[f"{norm}.{part}"] for part in parts))

    x = F.max_pool2d(layer(x, "conv1", "bn1", 2).relu_(), 3, 2, 1)
    for at in (f"layer{stage}.{block}" for stage in range(1, 5) for block in range(2)):
        stride = 2 if f"{at}.downsample.0.weight" in weights else 1
        inner = layer(x, f"{at}.conv1", f"{at}.bn1", stride).relu_()
        if stride == 2:
            x = layer(x, f"{at}.downsample.0", f"{at}.downsample.1", 2)
        x = layer(inner, f"{at}.conv2", f"{at}.bn2", 1).add_(x).relu_()
    return F.linear(x.mean((2, 3)), weights["fc.weight"], weights["fc.bias"])
