"""Recurrent layers. Each projects all its inputs in one product, and then scans over time."""

from collections.abc import Sequence
from typing import Any, ClassVar, TypeAlias

import lazyframe as lf
from lazyframe.nn.activations import relu, sigmoid
from lazyframe.nn.common import Shape, require_choice, require_rank, require_shape, uniform
from lazyframe.nn.layers import dropout, linear, probability
from lazyframe.nn.module import Module

State: TypeAlias = tuple[lf.Tensor, ...]  # the hidden vector, and in an LSTM the cell's too


class _Recurrence(Module):
    """The weights of cells, whose names end in a suffix, and the form of their state."""

    _gates: ClassVar[int]
    _adds_biases = True  # the gates need only the sum of the two
    input_size: int
    hidden_size: int
    proj_size = 0

    def _next(self, from_input: lf.Tensor, from_hidden: lf.Tensor, state: State) -> State:
        """Return the next state, from what the input and the hidden vector add to the gates."""
        raise NotImplementedError

    def _widths(self) -> Shape:
        return (self.hidden_size,)

    def _add_cell(self, suffix: str, inputs: int, bias: bool, device: object, dtype: Any) -> None:
        if self.hidden_size < 1:
            raise ValueError(f"hidden_size must be positive, not {self.hidden_size}")
        rows = self._gates * self.hidden_size
        shapes: dict[str, Shape] = {"weight_ih": (rows, inputs)}
        shapes["weight_hh"] = rows, self._widths()[0]
        if bias:
            shapes |= {"bias_ih": (rows,), "bias_hh": (rows,)}
        if self.proj_size:
            shapes["weight_hr"] = self.proj_size, self.hidden_size
        for name, shape in shapes.items():
            setattr(self, name + suffix, uniform(shape, self.hidden_size, device, dtype))

    def _linear(self, x: lf.Tensor, kind: str, suffix: str) -> lf.Tensor:
        weight, bias = (getattr(self, f"{x}_{kind}{suffix}", None) for x in ("weight", "bias"))
        if self._adds_biases and bias is not None:  # once for all steps, and so is their gradient
            bias = bias + getattr(self, f"bias_hh{suffix}") if kind == "ih" else None
        return linear(x, weight, bias)

    def _step(self, from_input: lf.Tensor, state: State, suffix: str) -> State:
        h, *rest = self._next(from_input, self._linear(state[0], "hh", suffix), state)
        return self._linear(h, "hr", suffix) if self.proj_size else h, *rest

    def _start(self, x: lf.Tensor, hx: Any, shape: Shape) -> State:
        """Return the first state, for an input that is checked here."""
        if x.shape[-1] != self.input_size:
            raise lf.ShapeError(f"an input of {x.shape} does not end in {self.input_size=}")
        shapes = [(*shape, width) for width in self._widths()]
        dtype = lf.result_type(x, *self.state_dict().values())
        if hx is None:
            return tuple(lf.zeros(each, dtype, device=x.device) for each in shapes)
        if len(shapes) == 2 and not (isinstance(hx, Sequence) and len(hx) == 2):
            raise TypeError("the state of an LSTM is a pair (h, c)")
        parts = [lf.asarray(part) for part in (hx if len(shapes) == 2 else [hx])]
        for part, each in zip(parts, shapes, strict=True):
            require_shape(part, each, "the state")
        return tuple(part.astype(lf.result_type(dtype, *parts)) for part in parts)


class _Elman(_Recurrence):
    _gates = 1
    nonlinearity: str

    def _next(self, from_input: lf.Tensor, from_hidden: lf.Tensor, state: State) -> State:
        total = from_input + from_hidden
        return (relu(total) if self.nonlinearity == "relu" else lf.tanh(total),)


class _Gated(_Recurrence):
    _gates = 3
    _adds_biases = False

    def _next(self, from_input: lf.Tensor, from_hidden: lf.Tensor, state: State) -> State:
        (x_r, x_z, x_n), (h_r, h_z, h_n) = lf.split(from_input, 3, -1), lf.split(from_hidden, 3, -1)
        reset, keep = sigmoid(x_r + h_r), sigmoid(x_z + h_z)
        new = lf.tanh(x_n + reset * h_n)
        return (new + keep * (state[0] - new),)


class _LongShort(_Recurrence):
    _gates = 4

    def _widths(self) -> Shape:
        return self.proj_size or self.hidden_size, self.hidden_size

    def _next(self, from_input: lf.Tensor, from_hidden: lf.Tensor, state: State) -> State:
        admit, keep, new, show = lf.split(from_input + from_hidden, 4, -1)
        cell = sigmoid(keep) * state[1] + sigmoid(admit) * lf.tanh(new)
        return sigmoid(show) * lf.tanh(cell), cell


class _Cell(_Recurrence):
    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        device: object = None,
        dtype: Any = None,
    ) -> None:
        self.input_size, self.hidden_size, self.bias = input_size, hidden_size, bias
        self._add_cell("", input_size, bias, device, dtype)

    def forward(self, input: Any, hx: Any = None) -> Any:
        require_rank(x := lf.asarray(input), [1, 2], type(self).__name__)
        start = self._start(x, hx, x.shape[:-1])
        state = self._step(self._linear(x, "ih", ""), start, "")
        return state if len(state) > 1 else state[0]


class _Stack(_Recurrence):
    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        proj_size: int = 0,
        device: object = None,
        dtype: Any = None,
    ) -> None:
        if proj_size and not (isinstance(self, LSTM) and 0 < proj_size < hidden_size):
            raise ValueError("proj_size is for an LSTM alone, and must be below hidden_size")
        if num_layers < 1:
            raise ValueError(f"num_layers must be positive, not {num_layers}")
        self.input_size, self.hidden_size, self.num_layers = input_size, hidden_size, num_layers
        self.bias, self.batch_first, self.dropout = bias, batch_first, probability(dropout)
        self.bidirectional, self.proj_size = bidirectional, proj_size
        for layer in range(num_layers):
            inputs = self._widths()[0] * (1 + bidirectional) if layer else input_size
            for suffix in self._suffixes(layer):
                self._add_cell(suffix, inputs, bias, device, dtype)

    def forward(self, input: Any, hx: Any = None) -> tuple[lf.Tensor, Any]:
        """Return the last layer's result at each step, and each cell's last state."""
        require_rank(x := lf.asarray(input), [2, 3], type(self).__name__)
        time = -2 if self.batch_first else 0
        x = lf.moveaxis(x, time, 0)
        starts = self._start(x, hx, (self.num_layers * (1 + self.bidirectional), *x.shape[1:-1]))
        ends: list[State] = []
        for layer in range(self.num_layers):
            x = dropout(x, self.dropout, self.training and layer > 0)
            results = []
            for suffix in self._suffixes(layer):
                end, result = self._scan(x, tuple(part[len(ends)] for part in starts), suffix)
                ends.append(end)
                results.append(result)
            x = lf.concatenate(results, -1)
        state = tuple(map(lf.stack, zip(*ends, strict=True)))
        return lf.moveaxis(x, 0, time), state if len(state) > 1 else state[0]

    def _suffixes(self, layer: int) -> list[str]:
        return [f"_l{layer}", f"_l{layer}_reverse"][: 1 + self.bidirectional]

    def _scan(self, x: lf.Tensor, start: State, suffix: str) -> tuple[State, lf.Tensor]:
        def step(state: State, from_input: lf.Tensor) -> tuple[State, lf.Tensor]:
            state = self._step(from_input, state, suffix)
            return state, state[0]

        projected = self._linear(x, "ih", suffix)
        return lf.scan(step, start, projected, reverse=suffix.endswith("reverse"))


class LSTM(_LongShort, _Stack):
    """Layers of long short-term memory over a sequence. The state is a pair (h, c)."""


class GRU(_Gated, _Stack):
    """Layers of gated recurrent units over a sequence."""


class RNN(_Elman, _Stack):
    """Layers of plain recurrence, with "tanh" or "relu". The other arguments are those of `GRU`."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        nonlinearity: str = "tanh",
        *args: Any,
        **kwargs: Any,
    ) -> None:
        require_choice(nonlinearity, ["tanh", "relu"], "nonlinearity")
        super().__init__(input_size, hidden_size, num_layers, *args, **kwargs)
        self.nonlinearity = nonlinearity


class LSTMCell(_LongShort, _Cell):
    """One step of an `LSTM`."""


class GRUCell(_Gated, _Cell):
    """One step of a `GRU`."""


class RNNCell(_Elman, _Cell):
    """One step of an `RNN`."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        nonlinearity: str = "tanh",
        device: object = None,
        dtype: Any = None,
    ) -> None:
        require_choice(nonlinearity, ["tanh", "relu"], "nonlinearity")
        super().__init__(input_size, hidden_size, bias, device, dtype)
        self.nonlinearity = nonlinearity
