"""Each layer has PyTorch's keys, values, gradients and buffers, uncompiled and compiled."""

import numpy as np
import pytest
import torch
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import lazyframe as lf
from lazyframe import nn

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
RNG = np.random.default_rng(0)


def normal(*shape):
    return RNG.normal(size=shape)


def labels(count, *shape):
    return RNG.integers(count, size=shape)


def close(got, want, tolerance=1e-9):
    want = want.detach().numpy()
    assert_allclose(np.asarray(got), want, rtol=tolerance, atol=tolerance, strict=True)


def to_torch(tree):
    return lf.tree.map(lambda x: torch.tensor(x) if isinstance(x, np.ndarray) else x, tree)


def agree(mode, build, *inputs, training=True, **options):
    """Compare `build(nn)(*inputs, **options)`, and its gradient in the weights and the inputs."""
    ours, theirs = build(nn).double(), build(torch.nn).double()
    ours.train(training), theirs.train(training)
    assert list(ours.state_dict()) == list(theirs.state_dict())
    assert [x for x, _ in ours.named_parameters()] == [x for x, _ in theirs.named_parameters()]
    for x in [*theirs.parameters(), *(x for x in theirs.buffers() if x.is_floating_point())]:
        x.data += torch.tensor(RNG.uniform(0, 0.2, x.shape))
    ours.load_state_dict({name: x.numpy() for name, x in theirs.state_dict().items()})

    given, structure = lf.tree.flatten(inputs)
    tensors = [torch.tensor(x, requires_grad=x.dtype == float) for x in given]
    wanted = lf.tree.leaves(theirs(*structure.unflatten(tensors), **to_torch(options)))
    weights = [normal(*y.shape) for y in wanted]
    total = sum((y * torch.tensor(w)).sum() for y, w in zip(wanted, weights, strict=True))
    variables = [*theirs.parameters(), *(x for x in tensors if x.requires_grad)]
    slopes = torch.autograd.grad(total, variables, materialize_grads=True)

    def weighted(layer, floats):
        leaves = [floats.get(i, x) for i, x in enumerate(given)]
        results = lf.tree.leaves(layer(*structure.unflatten(leaves), **options))
        return sum(lf.sum(y * w) for y, w in zip(results, weights, strict=True)), results

    floats = {i: x for i, x in enumerate(given) if x.dtype == float}
    grads, results = mode(lf.grad(weighted, (0, 1), has_aux=True))(ours, floats)
    got = [*results, *lf.tree.leaves(grads), *ours.buffers()]
    for pair in zip(got, [*wanted, *slopes, *theirs.buffers()], strict=True):
        close(*pair)


def layer(name, *args, **settings):
    def build(nn):
        convert = to_torch if nn is torch.nn else lambda x: x
        return getattr(nn, name)(*args, **convert(settings))

    build.__name__ = f"{name}{args}{list(settings)}"
    return build


def function(name, *args, **settings):
    def build(nn):
        module = nn.Module()
        module.forward = lambda *x: getattr(nn.functional, name)(*x, *args, **settings)
        return module

    build.__name__ = f"{name}{args}{list(settings)}"
    return build


def plain(function):
    return function


SEQUENCES, IMAGES, VOLUMES = normal(2, 4, 9), normal(2, 4, 7, 6), normal(1, 4, 4, 3, 5)
KINKS = np.array([[-30, -6, -3, -1, -0.3, 0.0], [0.4, 1, 3, 6, 21, 30]])
TIES = RNG.integers(2, size=(2, 2, 5, 6)).astype(float)
SCORES, SHARES = normal(5, 4), RNG.uniform(0.1, 0.9, (5, 4))
STEPS = normal(5, 2, 4)  # time, batch and features
ACTIVATIONS = """ReLU ReLU6 Hardtanh LeakyReLU PReLU ELU SELU GELU Sigmoid Tanh SiLU Softplus
    LogSigmoid Mish Hardswish Softsign GLU Softmax LogSoftmax Identity Flatten"""

CASES = [
    *((layer(name), KINKS) for name in ACTIVATIONS.split()),
    (layer("GELU", "tanh"), KINKS),
    (layer("Softplus", 2, 5), KINKS),
    (layer("PReLU", 4), IMAGES),
    (layer("Softmax"), SEQUENCES),
    (layer("Linear", 9, 3), SEQUENCES),
    (layer("Embedding", 5, 3, padding_idx=-2), labels(5, 3, 6)),
    (layer("Flatten", -3, 2), IMAGES),
    (layer("Unflatten", 1, (2, -1)), IMAGES),
    (layer("Conv1d", 4, 6, 3, 2, 2, 2, 2), SEQUENCES),
    (layer("Conv1d", 4, 2, 4, padding="same", padding_mode="circular"), SEQUENCES[0]),
    (layer("Conv2d", 4, 3, 3, padding=1), IMAGES),
    (layer("Conv2d", 4, 8, (2, 3), (2, 1), (1, 2), groups=4, padding_mode="reflect"), IMAGES),
    (layer("Conv2d", 4, 2, 1, 2, 1, bias=False, padding_mode="replicate"), IMAGES[0]),
    (layer("Conv3d", 4, 2, 2, padding="valid"), VOLUMES),
    (layer("ConvTranspose1d", 4, 2, 3, 2, 0, 2, dilation=3), SEQUENCES[0]),
    (layer("ConvTranspose2d", 4, 6, (3, 2), 2, (1, 0), 1, groups=2), IMAGES),
    (function("conv2d", stride=[2], groups=2), IMAGES, normal(2, 2, 3, 3), normal(2)),
    (function("conv_transpose2d", stride=3), IMAGES, normal(4, 1, 2, 2)),
    (layer("MaxPool1d", 3, 2, 1, 2, ceil_mode=True), SEQUENCES),
    (layer("MaxPool2d", 2), TIES),
    (layer("MaxPool2d", 3, 2, 1, return_indices=True, ceil_mode=True), TIES),
    (layer("MaxPool3d", 2, 1), VOLUMES),
    (layer("AvgPool1d", 3, 2, 1), SEQUENCES),
    (layer("AvgPool2d", 3, 2, 1, True), IMAGES),
    (layer("AvgPool2d", (2, 3), 2, 1, True, False), IMAGES[0]),
    (layer("AvgPool2d", 2, divisor_override=3), IMAGES),
    (layer("AvgPool3d", 2), VOLUMES),
    (layer("AdaptiveAvgPool1d", 4), SEQUENCES),
    (layer("AdaptiveAvgPool2d", 1), IMAGES),
    (layer("AdaptiveAvgPool2d", (None, 8)), IMAGES),
    (layer("AdaptiveMaxPool1d", 3), SEQUENCES),
    (layer("AdaptiveMaxPool2d", (3, 4)), TIES),
    (layer("BatchNorm1d", 4), SCORES),
    (layer("BatchNorm1d", 4, momentum=None, affine=False), SEQUENCES),
    (layer("BatchNorm2d", 4, 0.1, 0.3), IMAGES),
    (layer("BatchNorm3d", 4, track_running_stats=False), VOLUMES),
    (layer("InstanceNorm1d", 4), SEQUENCES[0]),
    (layer("InstanceNorm2d", 4, affine=True), IMAGES),
    (layer("LayerNorm", 9), SEQUENCES),
    (layer("LayerNorm", [7, 6], bias=False), IMAGES),
    (layer("GroupNorm", 2, 4), IMAGES),
    (layer("RMSNorm", 9), SEQUENCES),
    (function("normalize", p=1, dim=-1), SEQUENCES),
    (function("normalize"), SCORES * [[0], [1], [1], [1], [1]]),
    (function("cosine_similarity"), SCORES, SHARES[:1]),
    (layer("Upsample", scale_factor=2), IMAGES),
    (layer("Upsample", (9, 4), mode="nearest-exact"), IMAGES),
    (layer("Upsample", scale_factor=1.6, mode="bilinear"), IMAGES),
    (layer("Upsample", 5, mode="linear", align_corners=True), SEQUENCES),
    (layer("ZeroPad2d", (1, -2, 0, 3)), IMAGES),
    (layer("ReflectionPad2d", 2), IMAGES),
    (function("pad", (2, 1), value=3.0), SCORES),
    (layer("RNN", 4, 3, 2, "relu", bidirectional=True), STEPS),
    (layer("GRU", 4, 3, 2, batch_first=True), STEPS, normal(2, 5, 3)),
    (layer("GRU", 4, 3, bias=False, batch_first=True), STEPS[0]),
    (layer("LSTM", 4, 3), STEPS),
    (
        layer("LSTM", 4, 3, bidirectional=True, proj_size=2),
        STEPS,
        (normal(2, 2, 2), normal(2, 2, 3)),
    ),
    (layer("RNNCell", 4, 3), SCORES[0]),
    (layer("GRUCell", 4, 3), SCORES, normal(5, 3)),
    (layer("LSTMCell", 4, 3), SCORES, (normal(5, 3), normal(5, 3))),
    (function("scaled_dot_product_attention", is_causal=True), IMAGES[:, :, :3], IMAGES, IMAGES),
    (function("scaled_dot_product_attention"), STEPS, STEPS, STEPS, np.tri(2, k=-1, dtype=bool)),
    (
        function("scaled_dot_product_attention", scale=0.3, enable_gqa=True),
        *(IMAGES, IMAGES[:, :2], IMAGES[:, 2:], normal(7, 7)),
    ),
    (layer("MSELoss"), SCORES, SHARES),
    (layer("L1Loss", reduction="sum"), KINKS, 0 * KINKS),
    (layer("SmoothL1Loss", beta=0.5), SCORES, SHARES),
    (layer("HuberLoss", "none", 0.7), SCORES, SHARES),
    (layer("KLDivLoss", reduction="batchmean"), SCORES, SHARES),
    (layer("KLDivLoss", log_target=True), SCORES, SHARES),
    (layer("BCELoss", weight=SHARES[0]), SHARES, SHARES[::-1].copy()),
    (layer("BCEWithLogitsLoss", pos_weight=np.arange(6.0)), KINKS, RNG.uniform(size=(2, 6))),
    (layer("NLLLoss", weight=SHARES[0], ignore_index=1), IMAGES, labels(4, 2, 7, 6)),
    (layer("CrossEntropyLoss", weight=SHARES[0], label_smoothing=0.1), SCORES, labels(4, 5)),
    (layer("CrossEntropyLoss"), SCORES[0], labels(4)),
    (function("cross_entropy", reduction="none"), SCORES, SHARES),
]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case[0].__name__)
def test_a_layer_agrees_with_pytorch(case, mode):
    agree(mode, *case)


LARGE = [
    (layer("Conv2d", 19, 37, 3, 1, 1), (3, 19, 21, 23)),
    (layer("Conv2d", 3, 35, 7, 2, 3), (2, 3, 45, 50)),
    (layer("Conv2d", 18, 36, 3, padding=2, dilation=2, groups=18), (2, 18, 20, 33)),
    (layer("ConvTranspose2d", 33, 18, 4, 2, 1), (2, 33, 9, 17)),
    (layer("MaxPool2d", 3, 2, 1), (3, 17, 35, 38)),
    (layer("LSTM", 20, 67), (21, 9, 20)),
]


@pytest.mark.parametrize(("build", "shape"), LARGE)
def test_a_layer_that_needs_tiles_agrees_with_pytorch(build, shape):
    agree(lf.compile, build, 0.1 * normal(*shape))


def test_batch_norm_uses_its_running_statistics_out_of_training(mode):
    agree(mode, layer("BatchNorm2d", 4), IMAGES, training=False)


FUTURE = ~np.tri(5, dtype=bool)
PADDING = np.arange(5) >= [[5], [3]]
MASKED = [
    (layer("MultiheadAttention", 4, 2), [STEPS] * 3, {"attn_mask": FUTURE, "is_causal": True}),
    (
        layer("MultiheadAttention", 4, 2, bias=False, kdim=3, vdim=6, batch_first=True),
        [normal(2, 3, 4), normal(2, 5, 3), normal(2, 5, 6)],
        {"attn_mask": normal(4, 3, 5), "key_padding_mask": PADDING, "average_attn_weights": False},
    ),
    (
        layer("MultiheadAttention", 4, 2, add_bias_kv=True, add_zero_attn=True),
        [SCORES, SHARES, SHARES],
        {"attn_mask": FUTURE, "key_padding_mask": PADDING[1]},
    ),
    (layer("TransformerEncoderLayer", 4, 2, 8, 0.0), [STEPS], {"src_key_padding_mask": PADDING}),
    (
        layer("TransformerEncoderLayer", 4, 1, 8, 0.0, "gelu", batch_first=True, norm_first=True),
        [normal(2, 5, 4)],
        {"src_mask": FUTURE},
    ),
    (
        layer("Transformer", 4, 2, 2, 1, 8, 0.0),
        [STEPS, STEPS[:3]],
        {"tgt_mask": FUTURE[:3, :3], "memory_key_padding_mask": PADDING},
    ),
    (layer("ConvTranspose2d", 4, 1, 3, 2, 1), [IMAGES], {"output_size": (14, 11)}),
]


@pytest.mark.parametrize(("build", "inputs", "options"), MASKED)
def test_a_layer_with_options_agrees_with_pytorch(build, inputs, options, mode):
    agree(mode, build, *inputs, **options)


def pairs(least, most):
    return st.tuples(*[st.integers(least, most)] * 2)


@settings(max_examples=40)
@given(st.data(), pairs(1, 8), pairs(1, 3), pairs(1, 3), pairs(0, 2), pairs(1, 2), st.booleans())
def test_any_windows_agree_with_pytorch(data, size, kernel, stride, padding, dilation, flag):
    x, groups = normal(2, 2, *size), 1 + flag
    window = {"kernel_size": kernel, "stride": stride, "padding": padding}
    extra = data.draw(pairs(0, 1))
    choices = [
        layer("Conv2d", 2, 4, **window, dilation=dilation, groups=groups),
        layer("ConvTranspose2d", 2, 4, **window, dilation=dilation, output_padding=extra),
        layer("MaxPool2d", **window, dilation=dilation, ceil_mode=flag),
        layer("AvgPool2d", **window, ceil_mode=flag, count_include_pad=bool(extra[0])),
    ]
    build = data.draw(st.sampled_from(choices))
    try:
        result = build(torch.nn).double()(torch.tensor(x))
    except RuntimeError:
        assume(False)
    assume(result.numel() and result.isfinite().all())
    agree(data.draw(st.sampled_from([plain, lf.compile])), build, x)


def spread(x):
    x = np.asarray(x, float)
    return [x.mean(), x.std(), *np.quantile(x, [0.1, 0.9])]


@pytest.mark.parametrize(
    "build",
    [
        layer("Embedding", 100, 100),
        layer("Conv2d", 20, 4000, 2, groups=2),
        layer("ConvTranspose1d", 2, 4000, 3, groups=2),
        layer("LSTM", 50, 500, proj_size=20),
        layer("MultiheadAttention", 100, 2),
        layer("MultiheadAttention", 100, 2, kdim=300),
        layer("Transformer", 64, 2, 1, 1, 64),
        layer("BatchNorm1d", 3),
    ],
)
def test_first_weights_have_pytorchs_distribution(build):
    lf.random.seed(0), torch.manual_seed(0)
    ours = build(nn).state_dict()
    for name, theirs in build(torch.nn).state_dict().items():
        assert np.asarray(ours[name]).dtype == theirs.numpy().dtype
        slack = 6 * spread(theirs.numpy())[1] * 1.5 / theirs.numel() ** 0.5
        assert_allclose(spread(ours[name]), spread(theirs.numpy()), 0, slack, err_msg=name)


@pytest.mark.parametrize(
    ("name", "args"),
    [
        ("uniform_", (-1, 3)),
        ("normal_", (1, 2)),
        ("trunc_normal_", (0, 1, 0.5, 3)),
        ("xavier_uniform_", (2,)),
        ("xavier_normal_", ()),
        ("kaiming_uniform_", (5**0.5,)),
        ("kaiming_normal_", (0, "fan_out", "tanh")),
        ("orthogonal_", (2,)),
    ],
)
def test_an_initialiser_has_pytorchs_distribution(name, args):
    lf.random.seed(0), torch.manual_seed(0)
    ours, theirs = lf.zeros((50, 200, 4)), torch.zeros(50, 200, 4)
    getattr(nn.init, name)(ours, *args), getattr(torch.nn.init, name)(theirs, *args)
    assert_allclose(spread(ours), spread(theirs.numpy()), 0, 0.05 * float(theirs.std()))


@pytest.mark.parametrize("dtype", [lf.float16, lf.bfloat16])
@pytest.mark.parametrize(
    "build", [layer("LayerNorm", 4096), layer("RMSNorm", 4096), layer("GroupNorm", 1, 2)]
)
def test_half_precision_is_normalised_without_overflow(build, dtype, mode):
    x = lf.asarray(1000 * normal(1, 2, 4096), dtype)
    got = mode(build(nn).to(dtype))(x)
    assert got.dtype == dtype
    close(got.astype(float), build(torch.nn).double()(torch.tensor(x.tolist()).double()), 2**-8)
