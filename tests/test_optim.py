"""The optimizers follow their formulas and PyTorch, and a refused call changes nothing."""

import ml_dtypes
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import lazyframe as lf
import optim
from lazyframe import nn


def formula(p, g, v, scale, *, lr, momentum, dampening, weight_decay, **flags):
    unscaled = g = g / (scale or 1)
    g = (-g if flags["maximize"] else g) + weight_decay * p
    if momentum:
        v = g if flags["is_first_step"] else momentum * v + (1 - dampening) * g
        g = g + momentum * v if flags["nesterov"] else v
    return p - lr * g, unscaled, v


rates = st.sampled_from([0, 0.25, 0.9])
settings = st.fixed_dictionaries(
    dict.fromkeys(["lr", "momentum", "dampening", "weight_decay"], rates)
    | dict.fromkeys(["nesterov", "maximize", "is_first_step"], st.booleans())
).map(lambda s: s | {"nesterov": s["nesterov"] and s["momentum"] > 0 and not s["dampening"]})


@given(
    settings,
    st.sampled_from([None, 3.0]),
    st.sampled_from([np.float64, np.float32, np.float16, ml_dtypes.bfloat16]),
)
def test_a_step_is_the_formula_rounded_once(settings, scale, dtype):
    rng, wide = np.random.default_rng(0), np.float64 if dtype is np.float64 else np.float32
    arrays = [[rng.normal(size=s).astype(dtype) for s in [(), (0, 2), (3, 7)]] for _ in "pgv"]
    params, grads, buffers = ([lf.asarray(a) for a in each] for each in arrays)
    optim.fused_sgd(params, grads, buffers if settings["momentum"] else None, scale, **settings)
    for tensors, old in zip(zip(params, grads, buffers), zip(*arrays), strict=True):  # noqa: B905
        new = formula(*(a.astype(wide) for a in old), scale, **settings)
        for tensor, want in zip(tensors, new, strict=True):
            assert_array_equal(np.asarray(tensor), np.asarray(want).astype(dtype), strict=True)


def test_views_of_one_buffer_are_updated_in_it():
    flat = lf.zeros(7)
    optim.fused_sgd([flat[:2], flat[6:2:-2]], [lf.ones(2), lf.full(2, 2.0)], lr=1)
    assert flat.tolist() == [-1, -1, 0, 0, -2, 0, -2]


def test_empty_lists_do_nothing_but_their_settings_are_checked():
    optim.fused_sgd([], [], [], momentum=0.5)
    with pytest.raises(ValueError, match="lr"):
        optim.fused_sgd([], [], lr=-1)


@pytest.mark.parametrize(
    ("change", "error", "words"),
    [
        (lambda p: {"dampening": float("nan")}, ValueError, "dampening"),
        (lambda p: {"nesterov": True}, ValueError, "nesterov"),
        (lambda p: {"momentum": 0.5}, ValueError, "momentum_buffers"),
        (lambda p: {"momentum_buffers": [lf.ones(2), lf.ones(2)]}, ValueError, "momentum"),
        (lambda p: {"grads": [lf.ones(2)]}, ValueError, "2 params"),
        (lambda p: {"grads": [lf.ones(2), lf.ones(2, lf.float32)]}, ValueError, r"grads\[1\]"),
        (lambda p: {"grads": [lf.ones(2), np.ones(2)]}, TypeError, "ndarray"),
        (lambda p: {"grad_scale": 0.0}, ValueError, "zero"),
        (lambda p: {"grad_scale": lf.zeros(1)}, ValueError, "zero"),
        (lambda p: {"grad_scale": lf.ones(2)}, ValueError, "one element"),
        (lambda p: {"params": [p[0], p[0]]}, ValueError, "twice"),
    ],
)
def test_a_refused_call_changes_nothing_even_after_good_ones(change, error, words):
    def call(change):
        params, grads = [lf.ones(2), lf.ones(2)], [lf.ones(2), lf.ones(2)]
        try:
            optim.fused_sgd(
                **{"params": params, "grads": grads, "grad_scale": 2.0} | change(params)
            )
        except error:
            assert [x.tolist() for x in params + grads] == [[1, 1]] * 4
            raise

    call(lambda p: {"grad_scale": 4.0})
    call(lambda p: {})
    with pytest.raises(error, match=words):
        call(change)


@pytest.mark.parametrize("wrap", [lambda fn: fn, lf.compile], ids=["plain", "compiled"])
def test_a_step_that_is_refused_is_not_the_first(wrap):
    p = lf.zeros(1)
    sgd = optim.FusedSGD([p], lr=1, momentum=0.5, dampening=0.5)
    step = wrap(lambda scale: sgd.step([lf.ones(1)], scale))
    with pytest.raises(ValueError, match="zero"):
        step(lf.zeros(1))
    step(lf.ones(1))
    assert p.tolist() == [-1]


@pytest.mark.parametrize("wrap", [lambda fn: fn, lf.compile], ids=["plain", "compiled"])
def test_training_resumes_from_saved_state(wrap):
    x = np.linspace(-1, 1, 8, dtype=np.float32).reshape(4, 2)

    def trainer(lr):
        model = nn.Linear(2, 1)
        sgd = optim.FusedSGD(model, lr, momentum=0.9, dampening=0.5)
        return model, sgd, wrap(lambda: sgd.step(lf.grad(lambda m: lf.sum(m(x) ** 2))(model)))

    (model, sgd, step), (other, other_sgd, other_step) = trainer(0.1), trainer(0.5)
    step(), step(), other_step()
    other.load_state_dict(model.state_dict())
    saved = sgd.state_dict()
    step(), step()
    other_sgd.load_state_dict(saved)
    other_step(), other_step()
    assert_allclose(other.weight, model.weight, rtol=1e-5)


OPTIMIZERS = [
    ("SGD", {"lr": 0.01, "momentum": 0.9, "dampening": 0.1, "weight_decay": 0.1}),
    ("SGD", {"lr": 0.01, "momentum": 0.5, "nesterov": True}),
    ("Adam", {}),
    ("Adam", {"lr": 0.03, "weight_decay": 0.1, "betas": (0.0, 0.5), "maximize": True}),
    ("AdamW", {}),
    ("AdamW", {"lr": 0.03, "betas": (0.8, 0.9), "eps": 0.1, "weight_decay": 0.5, "amsgrad": True}),
]


def pair(name, settings, dtype=np.float64):
    """Return one of our optimizers and PyTorch's, on equal parameters."""
    starts = [np.random.default_rng(0).normal(size=s).astype(dtype) for s in [(), (0,), (3, 17)]]
    ours = getattr(optim, f"Fused{name}")([lf.asarray(x) for x in starts], **settings)
    return ours, getattr(torch.optim, name)([torch.tensor(x) for x in starts], **settings)


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-11), (np.float32, 2e-5)])
@pytest.mark.parametrize(("name", "settings"), OPTIMIZERS)
def test_100_clipped_steps_agree_with_pytorch(name, settings, dtype, tolerance, mode):
    (ours, theirs), rng = pair(name, settings, dtype), np.random.default_rng(1)
    params = theirs.param_groups[0]["params"]

    @mode
    def step(noise):
        grads = [(p + n) * 8 for p, n in zip(ours.params, noise, strict=True)]
        norm = optim.clip_grad_norm_(grads, 72)
        ours.step(grads, grad_scale=8)
        return norm

    for _ in range(100):
        noise = [rng.normal(size=p.shape).astype(dtype) for p in params]
        for p, n in zip(params, noise, strict=True):
            p.grad = (p + torch.tensor(n)) * 8
        assert_allclose(step(noise), torch.nn.utils.clip_grad_norm_(params, 72), tolerance)
        for p in params:
            p.grad /= 8
        theirs.step()
    for got, want in zip(ours.params, params, strict=True):
        assert_allclose(got, want, 0, tolerance, strict=True)


@pytest.mark.parametrize("order", [1, 2, 3.5, "inf"])
@pytest.mark.parametrize("most", [0.5, 100])
def test_clipping_agrees_with_pytorch(order, most):
    grads, params = {"a": lf.asarray([3.0, -4]), "b": lf.eye(2)}, [torch.zeros(2), torch.eye(2)]
    for param, grad in zip(params, grads.values(), strict=True):
        param.grad = torch.tensor(grad.tolist())
    want = torch.nn.utils.clip_grad_norm_(params, most, order)
    assert_allclose(optim.clip_grad_norm_(grads, most, order), want, 1e-6)
    optim.clip_grad_value_(grads, 3.5), torch.nn.utils.clip_grad_value_(params, 3.5)
    assert_allclose(grads["a"], params[0].grad, 1e-6)


def test_a_norm_that_half_precision_cannot_hold_still_clips():
    grads = [lf.full(100, 6e4, lf.float16)]
    assert optim.clip_grad_norm_(grads, 10) == 6e5 and grads[0].tolist() == [1] * 100
    with pytest.raises(RuntimeError, match="finite"):
        optim.clip_grad_norm_([*grads, lf.asarray(lf.inf)], 1, error_if_nonfinite=True)
    assert grads[0].tolist() == [1] * 100


SCHEDULES = [
    lambda m, o: m.StepLR(o, 3, 0.5),
    lambda m, o: m.MultiStepLR(o, [2, 2, 7]),
    lambda m, o: m.ExponentialLR(o, 0.9),
    lambda m, o: m.LambdaLR(o, lambda step: 1 / (1 + step)),
    lambda m, o: m.SequentialLR(
        o, [m.LinearLR(o, 0.1, 1, 3), m.CosineAnnealingLR(o, 5, 0.01)], [4]
    ),
]


@pytest.mark.parametrize("is_inside", [False, True])
@pytest.mark.parametrize("name", ["SGD", "AdamW"])
@pytest.mark.parametrize("make", SCHEDULES)
def test_a_schedule_agrees_with_pytorch_and_compiles_once(make, name, is_inside):
    ours, theirs = pair(name, {"lr": 0.1})
    schedule, reference = make(optim.lr_scheduler, ours), make(torch.optim.lr_scheduler, theirs)
    params = theirs.param_groups[0]["params"]

    @lf.compile
    def step():
        ours.step([p.copy() for p in ours.params])
        if is_inside:
            schedule.step()

    for _ in range(12):
        step()
        if not is_inside:
            schedule.step()
        for param in params:
            param.grad = param.clone()
        theirs.step(), reference.step()
        assert_allclose(schedule.get_last_lr(), reference.get_last_lr(), 1e-12)
    assert_allclose(ours.params[2], params[2], 1e-10)
    assert step.cache_info().misses == 1


def test_a_schedule_that_is_made_after_the_optimizer_is_loaded_resumes():
    first, second = optim.FusedSGD([lf.ones(1)], 1.0), optim.FusedSGD([lf.ones(1)], 1.0)
    schedule = optim.lr_scheduler.ExponentialLR(first, 0.5)
    schedule.step()
    second.load_state_dict(first.state_dict())
    resumed = optim.lr_scheduler.ExponentialLR(second, 0.5)
    resumed.load_state_dict(schedule.state_dict())
    resumed.step()
    assert second.lr == 0.25


def test_a_schedule_that_was_replaced_says_so_and_a_lambda_may_branch():
    sgd = optim.FusedSGD([lf.ones(1)], 1.0)
    old = optim.lr_scheduler.ExponentialLR(sgd, 0.5)
    optim.lr_scheduler.LambdaLR(sgd, lambda step: [1, 0.25][step]).step()
    with pytest.raises(RuntimeError, match="SequentialLR"):
        old.step()
    assert sgd.lr == 0.25


@pytest.mark.parametrize("dtype", [lf.float16, lf.bfloat16])
@pytest.mark.parametrize("make", [optim.FusedSGD, optim.FusedAdamW])
def test_half_precision_learns_with_a_scale_that_starts_too_high(make, dtype, mode):
    lf.random.seed(0)
    model = nn.Sequential(nn.Linear(4, 16), nn.LayerNorm(16), nn.GELU(), nn.Linear(16, 2)).to(dtype)
    x = lf.random.randn(64, 4).astype(dtype)
    optimizer, scaler = make(model, 0.1), optim.GradScaler(init_scale=2.0**22)

    @mode
    def step():
        def loss(model):
            value = nn.functional.cross_entropy(model(x), (x[:, 0] > 0).astype(int))
            return scaler.scale(value), value

        grads, value = lf.grad(loss, has_aux=True)(model)
        return value, scaler.step(optimizer, grads)

    losses, taken = zip(*(step() for _ in range(60)), strict=True)
    assert losses[-1] < losses[0] / 3 and {p.dtype for p in model.parameters()} == {np.dtype(dtype)}
    assert bool(taken[0]) == (dtype == lf.bfloat16)


def test_the_scale_halves_on_overflow_and_doubles_after_good_steps(mode):
    adamw, scaler = optim.FusedAdamW([lf.ones(1)]), optim.GradScaler(None, 8.0, growth_interval=2)
    step, scales = mode(lambda grad: scaler.step(adamw, [grad])), []
    for grad in [1, lf.inf, 1, 1, lf.nan]:
        step(lf.full(1, float(grad)))
        scales.append(scaler.get_scale())
    assert scales == [8, 4, 4, 8, 4] and adamw.steps == 3 and lf.isfinite(adamw.params[0])


def test_adam_keeps_the_moments_of_tiny_half_precision_gradients():
    param = lf.zeros(1, lf.float16)
    optim.FusedAdam([param], 1.0).step([lf.full(1, 1e-5, lf.float16)])
    assert_allclose(param, -1, 2e-3)


def test_adamw_refuses_what_does_not_fit_and_changes_nothing():
    for settings in ({"lr": -1}, {"eps": lf.nan}, {"betas": (0.9, 1)}):
        with pytest.raises(ValueError, match=next(iter(settings))):
            optim.FusedAdamW([lf.ones(2)], **settings)
    adamw = optim.FusedAdamW([lf.ones(2)])
    with pytest.raises(ValueError, match="zero"):
        adamw.step([lf.ones(2)], lf.zeros(1))
    with pytest.raises(ValueError, match="exp_avgs"):
        adamw.load_state_dict(optim.FusedAdamW([lf.ones(3)], lr=5).state_dict())
    with pytest.raises(ValueError, match="lacks"):
        adamw.load_state_dict(optim.FusedSGD([lf.ones(2)]).state_dict())
    assert (adamw.params[0].tolist(), adamw.steps, adamw.lr) == ([1, 1], 0, 1e-3)


def two_groups(params, **own):
    return [{"params": params[1:]}, {"params": params[:1], "lr": 0.3, "weight_decay": 0, **own}]


@pytest.mark.parametrize(
    ("name", "own"), [("SGD", {"momentum": 0.9}), ("AdamW", {"betas": (0.5, 0.9)})]
)
def test_groups_agree_with_pytorch_under_a_schedule_and_resume(name, own, mode, tmp_path):
    def made(kind, schedules, params):
        optimizer = kind(two_groups(params, **own), lr=0.1, weight_decay=0.1)
        return optimizer, schedules.CosineAnnealingLR(optimizer, 9, 0.01)

    starts = np.random.default_rng(0).normal(size=(3, 4))
    params, wanted = list(map(lf.array, starts)), list(map(torch.tensor, starts))
    theirs, reference = made(getattr(torch.optim, name), torch.optim.lr_scheduler, wanted)
    ours, schedule = made(getattr(optim, f"Fused{name}"), optim.lr_scheduler, params)

    @mode
    def step():
        ours.step(two_groups([lf.sin(p) for p in params]))
        schedule.step()

    for number in range(8):
        if number == 4:
            lf.save(tmp_path / "run.safetensors", [ours, schedule])
            ours, schedule = made(type(ours), optim.lr_scheduler, params)
            saved = lf.load(tmp_path / "run.safetensors")
            ours.load_state_dict(saved[0]), schedule.load_state_dict(saved[1])
        for p in wanted:
            p.grad = torch.sin(p)
        step(), theirs.step(), reference.step()
    assert_allclose(lf.stack(params), torch.stack(wanted), 1e-10)
    assert_allclose(schedule.get_last_lr(), reference.get_last_lr())


def test_a_setting_may_be_assigned_to_one_group_or_to_all(mode):
    a, b = lf.zeros(1), lf.zeros(1)
    sgd, scaler = optim.FusedSGD([{"params": a}, {"params": b}], 1.0), optim.GradScaler(None, 1.0)
    step = mode(lambda: scaler.step(sgd, [lf.ones(1), lf.ones(1)]))
    step()
    sgd.param_groups[1]["lr"] = 10.0
    step()
    sgd.lr = 100.0
    step()
    assert (a.item(), b.item()) == (-102, -111)


def test_a_rate_may_be_assigned_inside_the_step(mode):
    sgd = optim.FusedSGD([param := lf.zeros(1)], 8.0)

    @mode
    def step():
        sgd.step([lf.ones(1)])
        sgd.lr = sgd.lr / 2

    for _ in range(4):
        step()
    assert (param.item(), sgd.lr) == (-15, 0.5)


def test_groups_refuse_what_does_not_fit_and_change_nothing():
    model = nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 2))
    with pytest.raises(ValueError, match="learning_rate"):
        optim.FusedSGD([{"params": model, "learning_rate": 1}])
    sgd = optim.FusedSGD([{"params": model[1]}, {"params": model[0]}])
    grads, before = lf.tree.map(lf.ones_like, model), model[1].bias.tolist()
    with pytest.raises(ValueError, match="each group"):
        sgd.step(grads)  # whose shapes fit, in the wrong order
    with pytest.raises(ValueError, match="groups"):
        sgd.load_state_dict(optim.FusedSGD(model).state_dict())
    sgd.param_groups[1]["lr"] = -1
    with pytest.raises(ValueError, match="lr"):
        sgd.step([grads[1], grads[0]])
    assert model[1].bias.tolist() == before
