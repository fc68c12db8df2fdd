"""Tensors and compiled functions on a GPU: the real one under `--device cuda`, or the double."""

import copy
import pickle
import subprocess
import sys
import threading

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lazyframe as lf
import optim
from lazyframe import nn

pytestmark = pytest.mark.usefixtures("gpu")
X = np.arange(12.0, dtype=np.float32).reshape(3, 4)


def cuda(x, dtype=None):
    return lf.asarray(x, dtype, device="cuda")


def asked_for(counts, call):
    """Return what the host asks of the double in a call that has come often before."""
    if counts is None:
        pytest.skip("only the double counts")
    for _ in range(9):
        call()
    before = counts.copy()
    call()
    asked = counts - before
    assert asked["copies"] <= 1  # of the table of addresses
    return {key: n for key, n in asked.items() if key not in ("bytes", "copies")}


class TestDevices:
    def test_a_gpu_has_one_name_and_a_short_form(self):
        assert lf.devices()[:2] == ["cpu", "cuda:0"]
        assert cuda(X).device == "cuda" == lf.ones(1, device="cuda:0").device != "cpu"
        with pytest.raises(lf.DeviceError, match=r"no device 'cuda:99'[\s\S]*cuda:0"):
            lf.ones(1, device="cuda:99")

    def test_what_is_made_for_it_or_from_it_is_there(self):
        x = cuda(X)
        made = [
            *(lf.arange(3, device="cuda"), lf.eye(2, device="cuda"), lf.zeros_like(x), x[0, 1]),
            *(lf.linspace(0, 1, 3, device="cuda"), lf.ones(2).astype(int, device="cuda"), x.T),
            *(lf.tril(x), x + X, x[x > 3], x[[0, 2]], lf.nonzero(x)[0], *lf.unique_all(x)),
            *(lf.grad(lf.sum)(x), lf.jvp(lf.floor, [x], [x])[1], lf.stack([x, x]), copy.copy(x)),
            *(pickle.loads(pickle.dumps(x)), lf.vmap(lf.sum)(x), lf.compile(lf.zeros_like)(x)),
            lf.jacobian(lf.negative)(x),
        ]
        assert [y.device for y in made] == ["cuda"] * len(made)
        x[...] = 1
        assert x.device == "cuda" and repr(x[0, 0]) == "Tensor(1., dtype=float32, device='cuda:0')"

    @pytest.mark.parametrize(
        "mix",
        [
            lambda a, b: a + b,
            lambda a, b: a @ b.T,
            lambda a, b: lf.concat([a, b]),
            lambda a, b: a.__setitem__(..., b),
            lambda a, b: a.__setitem__(0, b[0]),
            lambda a, b: a.__setitem__((0, 0), b[0, 0]),
        ],
    )
    def test_two_devices_do_not_mix(self, mode, mix):
        for pair in (cuda(X), lf.ones((3, 4), "f4")), (lf.asarray(X), cuda(X)):
            with pytest.raises(lf.DeviceError, match=r"one tensor is on[\s\S]*to_device"):
                mode(mix)(*pair)

    def test_a_module_on_the_cpu_refuses_an_input_on_the_gpu(self):
        with pytest.raises(lf.DeviceError):
            nn.Linear(4, 2)(cuda(X))

    def test_a_second_gpu(self):
        if "cuda:1" not in lf.devices():
            pytest.skip("there is only one")
        other = cuda(X).to_device("cuda:1") * 2
        assert other.device == "cuda:1" != "cuda"
        assert_array_equal(lf.compile(lambda x: x + 1, device="cuda:0")(other), X * 2 + 1)
        with pytest.raises(lf.DeviceError):
            other + cuda(X)

    def test_a_gradient_comes_back_across_devices(self, mode):
        def loss(x):
            return lf.sum((x.to_device("cuda") ** 2).to_device("cpu") * x)

        slope = mode(lf.grad(loss))(lf.asarray(X))
        assert slope.device == "cpu"
        assert_array_equal(slope, 3 * X**2)

    def test_exhausted_memory_is_an_error_that_can_be_survived(self):
        with pytest.raises(MemoryError, match="cuda:0 is out of memory") as caught:
            lf.evaluate(lf.ones(1 << 40, device="cuda"))
        assert isinstance(caught.value, lf.DeviceError)
        assert cuda(X).sum() == X.sum()

    def test_memory_is_given_back(self, gpu):
        if gpu is None:
            pytest.skip("only the double counts")
        step, x = lf.compile(lambda x: lf.cumsum(x[::-1]) % 3), lf.ones(5000, device="cuda")
        used = []
        for _ in range(20):
            x = step(x) + 1
            lf.evaluate(x)
            used.append(gpu["bytes"])
        assert used[-1] <= used[9]

    def test_prints_follow_each_other_across_devices(self, mode, capsys, monkeypatch):
        with monkeypatch.context() as patch:  # as before the first use of a GPU
            patch.setattr("lazyframe.tensor.placing.in_use", ())
            lf.debug_print("{}", lf.asarray(0))
        capsys.readouterr()
        for x in cuda([1, 2]), lf.asarray([3, 4]), cuda([5, 6]):
            mode(lambda x: lf.debug_print("{}", x * 2))(x)
        assert capsys.readouterr().out == "[2 4]\n[6 8]\n[10 12]\n"


@pytest.mark.parametrize(
    ("before", "reason"),
    [
        ("import sys; sys.modules['cupy'] = None", "extra cuda"),
        ("import os; os.environ['CUDA_VISIBLE_DEVICES'] = ''", "NVIDIA driver"),
    ],
)
def test_a_missing_gpu_says_why(before, reason):
    code = f"{before}\nimport lazyframe as lf\nprint(lf.devices())\nlf.compile(abs, device='cuda')"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.stdout == "['cpu']\n"
    assert "DeviceError: there is no device 'cuda'" in done.stderr and reason in done.stderr


class TestCompile:
    @pytest.mark.parametrize("make", [np.array, lf.asarray, cuda])
    def test_arguments_come_from_anywhere_and_stay_there(self, make):
        @lf.compile(device="cuda")
        def step(x, y):
            x[1:] += y
            return x.sum() + lf.zeros(2, "f4")

        x, wanted = make(X), X.copy()
        for turn in range(3):
            result = step(x, make(X[0] * turn))
            wanted[1:] += X[0] * turn
            assert result.device == "cuda" and x.device == make(X).device
            assert_array_equal(result, [wanted.sum()] * 2)
            assert_array_equal(x, wanted)

    def test_the_device_follows_the_arguments(self):
        double, views = lf.compile(lambda x: x * 2), lf.compile(lambda x: x * 2)
        for x in [lf.asarray(X), cuda(X)] * 2:
            assert double(x).device == views(x[1]).device == x.device
        assert double.cache_info()[:2] == views.cache_info()[:2] == (2, 2)
        with pytest.raises(lf.DeviceError):
            lf.compile(abs, device="cpu")(cuda(X))

    def test_a_replay_sees_new_arrays_and_numbers_and_leaves_old_results(self):
        a = np.arange(160 * 160).reshape(160, 160) % 7.0
        fn = lf.compile(lambda x, rate: (x @ x).sum(0) * rate + x[0])
        inputs = [cuda(a + k) for k in range(3)]
        calls = [(k % 3, k + 0.5) for k in range(9)]
        results = [fn(inputs[k], rate) for k, rate in calls]
        for result, (k, rate) in zip(results, calls, strict=True):
            assert_array_equal(result, ((a + k) @ (a + k)).sum(0) * rate + a[0] + k)

    def test_a_bad_index_raises_and_changes_nothing(self, mode):
        x, put = cuda(X), mode(lambda x, at: x.__setitem__(at, 7))
        with pytest.raises(IndexError):
            put(x, cuda([0, 3]))
        assert_array_equal(x, X)
        put(x, cuda([0, -1]))
        assert_array_equal(x[:, 0], [7, 4, 7])

    def test_a_function_may_use_both_devices_apart(self, mode):
        count = lf.zeros((), int)

        def lookup(x, at):
            found = x[at]
            count[...] += 1
            return found

        assert_array_equal(mode(lookup)(cuda(X), cuda([2])), X[2:])
        assert count.device == "cpu" and count == 1

    def test_threads_share_a_function(self):
        fn, found = lf.compile(lambda x: (x - x.mean()).max()), {}

        def work(k):
            found[k] = {float(fn(cuda(np.arange(8192.0) * k))) for _ in range(5)}

        threads = [threading.Thread(target=work, args=(k,)) for k in range(3)]
        [x.start() for x in threads], [x.join() for x in threads]
        assert found == {k: {4095.5 * k} for k in range(3)}

    def test_random_numbers_are_the_cpus(self, mode):
        here, there = lf.random.default_rng(3), lf.random.default_rng(3)
        draw = mode(lambda x: x + there.random(300, "f4"))
        for _ in range(2):
            assert_array_equal(draw(lf.zeros(300, "f4", device="cuda")), here.random(300, "f4"))

    def test_explain_lists_the_launches(self):
        text = lf.compile(lambda x: lf.sort(x @ x), device="cuda").explain(np.ones((200, 200)))
        assert "cuBLAS: m=200, n=200, k=200" in text and "host step: argsort" in text


class TestLaunches:
    @pytest.mark.parametrize(("width", "launch"), [(8, "kernels"), (256, "graphs")])
    def test_a_training_step_is_one_and_agrees_with_the_cpu(self, gpu, width, launch):
        lf.random.seed(0)
        first = nn.Sequential(nn.Linear(width, width), nn.Tanh(), nn.Linear(width, 1))
        batch, losses = np.sin(np.arange(width**2 // 4, dtype="f4")).reshape(-1, width), {}
        for device in "cpu", "cuda":
            model, x = copy.deepcopy(first).to(device), lf.asarray(batch, device=device)
            sgd = optim.FusedSGD(model.parameters(), lr=0.01, momentum=0.9)

            @lf.compile
            def step(model=model, x=x, sgd=sgd):
                loss, slopes = lf.value_and_grad(lambda m: lf.mean((m(x) - 1) ** 2))(model)
                sgd.step(slopes)
                return loss

            losses[device] = [float(step()) for _ in range(4)]
        assert_allclose(losses["cuda"], losses["cpu"], rtol=1e-4)
        assert asked_for(gpu, step) == {launch: 1}

    def test_sgd_is_one_kernel_for_any_number_of_tensors(self, gpu):
        arrays = [np.arange(n, dtype="f4") for n in [*range(1, 3000, 37), 20_000]]
        params, grads = [cuda(x) for x in arrays], [cuda(x * 2) for x in arrays]
        optim.fused_sgd(params, grads, lr=0.25)
        for param, x in zip(params, arrays, strict=True):
            assert_array_equal(param, x / 2)
        assert asked_for(gpu, lambda: optim.fused_sgd(params, grads, lr=0.25)) == {"kernels": 1}

    @pytest.mark.parametrize(("size", "launches"), [(3, {"kernels": 1}), (30_000, {"graphs": 1})])
    def test_a_scan_never_waits_for_the_host(self, gpu, size, launches):
        fn = lf.compile(lambda x: lf.scan(lambda c, _: (c[::-1] + 1, c[0]), x, length=7))
        x = lf.evaluate(lf.arange(size, device="cuda"))
        assert fn(x)[1].tolist() == [k + (size - 1) * (k % 2) for k in range(7)]
        assert asked_for(gpu, lambda: fn(x)) == launches

    @pytest.mark.parametrize("size", [5, 100_000])
    def test_loops_and_branches_that_data_decides(self, size):
        @lf.compile
        def fn(x):
            x = lf.while_loop(lambda x: x.max() < 20, lambda x: x[::-1] * 2, x)
            return lf.cond(x[0] > 25, lambda: x + 1, lambda: lf.sort(x))

        for start, wanted in (3, 24), (7, 29), (30, 31):
            assert_array_equal(fn(lf.full(size, start, device="cuda")), [wanted] * size)


class TestExchange:
    @pytest.fixture
    def foreign(self, gpu):
        """Makes an array of CuPy's, and reads one."""
        if gpu is None:
            import cupy

            return cupy.asarray, cupy.from_dlpack, cupy.asnumpy
        from gpu import arrays

        return lambda x: arrays.Array(x.copy()), arrays.from_dlpack, lambda x: x.host

    def test_dlpack_takes_snapshots(self, foreign):
        make, take, values = foreign
        theirs = make(X)
        ours, turned = lf.from_dlpack(theirs), lf.asarray(theirs.T[::-1])
        back = take(ours)
        theirs[0], back[1], ours[2] = -1, -2, -3
        assert ours.device == turned.device == "cuda"
        assert_array_equal(turned, X.T[::-1])
        assert [x[:, 0].tolist() for x in (ours, values(back))] == [[0, 4, -3], [0, -2, 8]]
        assert_array_equal(np.from_dlpack(ours, device="cpu"), ours)

    def test_dlpack_shares_memory_if_asked(self, foreign, mode):
        make, take, values = foreign
        theirs = make(X)
        ours = lf.from_dlpack(theirs[:, 1:], copy=False)
        mode(lambda x: x.__imul__(2))(ours)
        theirs[0, 1] = 50
        assert values(theirs)[1].tolist() == [4, 10, 12, 14] and ours[0, 0] == 50

        own = cuda(X) + 1
        share = {"__dlpack__": lambda _, **x: own[1].__dlpack__(**x | {"copy": False})}
        view = take(type("Sharing", (), share | {"__dlpack_device__": own.__dlpack_device__})())
        view[0], own[1, 1] = 70, 80
        assert values(view).tolist() == own[1].tolist() == [70, 80, 7, 8]

    def test_a_foreign_argument_is_used_in_place(self, foreign):
        make, _, values = foreign
        step = lf.compile(lambda x, named: lf.sum(x.__imul__(named["by"])))
        for k in range(3):
            theirs = make(X + k)
            total = step(theirs.T, {"by": make(X[:, 0])})
            assert_array_equal(values(theirs), (X + k) * X[:, :1])
            assert total.device == "cuda" and total == values(theirs).sum()

    @pytest.mark.parametrize("way", [lambda x: x, lambda x: lf.from_dlpack(x, copy=False)])
    def test_a_write_reaches_an_argument_on_the_same_memory(self, foreign, way):
        make, _, values = foreign
        step = lf.compile(lambda target, other: (target.__iadd__(10), other * 1)[1])
        for start in (2, 4, 2):  # overlapping, apart, and overlapping again
            theirs, wanted = make(np.arange(8.0)), np.arange(8.0)
            found = step(way(theirs[:4]), way(theirs[start : start + 4]))
            wanted[:4] += 10
            assert_array_equal(found, wanted[start : start + 4])
            assert_array_equal(values(theirs), wanted)

    def test_a_foreign_array_cannot_be_captured(self, foreign):
        theirs = foreign[0](X)
        with pytest.raises(lf.TraceError, match="from_dlpack"):
            lf.compile(lambda: lf.exp(theirs))()

    def test_managed_memory_is_the_gpus(self, foreign):
        theirs = foreign[0](X)
        methods = {"__dlpack__": theirs.__dlpack__, "__dlpack_device__": lambda _: (13, 0)}
        assert lf.from_dlpack(type("Managed", (), methods)()).device == "cuda"

    def test_a_number_fills_a_large_shared_array(self, foreign):
        theirs = foreign[0](np.zeros((300, 200)))
        ours = lf.from_dlpack(theirs, copy=False)
        ours[...] = 1
        assert (foreign[2](theirs) == 1).all()
        ours[...] = (wanted := np.arange(60_000.0).reshape(200, 300).T)
        assert_array_equal(foreign[2](theirs), wanted)

    @pytest.mark.parametrize("dtype", ["float32", "bfloat16", "int64"])
    def test_pytorch(self, gpu, dtype):
        torch = pytest.importorskip("torch")
        if gpu is not None or not torch.cuda.is_available():
            pytest.skip("it needs a real GPU, and a PyTorch for it")
        theirs = torch.arange(6, device="cuda").to(getattr(torch, dtype))
        assert torch.equal(torch.from_dlpack(lf.from_dlpack(theirs) * 2), theirs * 2)
        lf.from_dlpack(theirs, copy=False)[1] = 9
        assert theirs[1].item() == 9


class TestCustomOperations:
    def test_cuda_c(self, mode, request):
        name = f"shifted_{request.node.callspec.id}"

        @lf.custom_op(name, infer=lambda x: (x.shape, x.dtype))
        def shifted(x, *, by: int, factor: float): ...

        source = """extern "C" __global__ void NAME(const in0_t* x, out0_t* y, long long by, double factor) {
            long long i = blockIdx.x * 256ll + threadIdx.x;
            if (i < out0_size) y[i] = x[(i + by * in0_dim1) % in0_size] * factor;
        }"""  # noqa: E501
        with pytest.raises(NotImplementedError, match=f"{name}.*'cuda'"):
            mode(lambda x: shifted(x, by=1, factor=0.5))(cuda(X))
        shifted.register_kernel("cuda", source.replace("NAME", name))
        found = mode(lambda x: shifted(x + 1, by=1, factor=0.5) - 1)(cuda(X))
        assert_array_equal(found, np.roll(X + 1, -1, 0) / 2 - 1)

    def test_a_function_on_cupys_arrays(self):
        @lf.custom_op("tripled_on_gpus")
        def tripled(x):
            return x * 3

        def kernel(x):
            x *= 30
            return x

        tripled.register_kernel("cuda", kernel)
        x = cuda(X)
        assert_array_equal(tripled(x) + x, X * 31)
        assert_array_equal(tripled(lf.asarray(X)), X * 3)
        tripled.register_kernel("cuda", lambda x: x[0])
        with pytest.raises(lf.ShapeError):
            lf.evaluate(tripled(x))
