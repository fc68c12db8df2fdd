"""The base of optimizers: groups of parameters, their settings, and saving those."""

from __future__ import annotations

import operator
import weakref
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import lazyframe as lf
from optim.updates import Tensors, check_match, check_params, leaves, require_keys

trained: weakref.WeakValueDictionary[int, lf.Tensor] = weakref.WeakValueDictionary()  # by id


def setting(name: str) -> Any:
    """Return an attribute that reads a setting of the first group, and assigns that of all."""

    def assign(optimizer: Optimizer, value: Any) -> None:
        for group in optimizer.param_groups:
            group[name] = value

    return property(lambda optimizer: optimizer.param_groups[0][name], assign)


def _is_group(entry: Any) -> bool:
    return type(entry) is dict and "params" in entry


class Optimizer:
    """Groups of parameters, each with a rate that is a number or, under a schedule, a tensor."""

    lr, weight_decay, maximize = setting("lr"), setting("weight_decay"), setting("maximize")
    schedule: Any = None  # the last that was made for this optimizer
    initial_lr: Any  # the rate that schedules start from, or a tensor with one for each group

    def __init__(self, params: Any, defaults: Any) -> None:
        """Take a tree or a list of groups, and a named tuple of settings that has a `check`."""
        params = list(params) if isinstance(params, Iterator) else params
        is_grouped = isinstance(params, list | tuple) and any(map(_is_group, params))
        if is_grouped and not all(map(_is_group, params)):
            raise TypeError('each group must be a dict with the key "params"')
        self._kind, self._values_of = type(defaults), operator.itemgetter(*defaults._fields)
        self.params: Tensors = []
        self.param_groups: list[dict[str, Any]] = []
        self._counts: tuple[int, ...] = ()
        for group in params if is_grouped else [{"params": params}]:
            if unknown := group.keys() - {"params", "name", *defaults._fields}:
                raise ValueError(f"a group has no {sorted(unknown)}: it may set {defaults._fields}")
            own = list(leaves(group["params"], "params"))
            self.param_groups.append(defaults._asdict() | group | {"params": own})
            self.params += own
            self._counts += (len(own),)
        check_params(self.params)
        for settings in self._settings():
            settings.check()
        self.device = self.params[0].device if self.params else None
        trained.update({id(param): param for param in self.params})

    def step(self, grads: Any, grad_scale: lf.Tensor | float | None = None) -> None:
        """Update the parameters in place, from a tree of their gradients, or one for each group."""
        raise NotImplementedError

    def gradients(self, grads: Any) -> list[Tensors]:
        """Return a list of tensors for each group, from what `step` takes."""
        if lf.nn.any_replaced(self.params):
            raise ValueError(
                "the module's `to` has replaced this optimizer's parameters, so a step would not "
                "reach the module: make the optimizer after moving or converting it"
            )
        if len(self._counts) == 1 and not (type(grads) is list and grads and _is_group(grads[0])):
            return [leaves(grads, "grads")]
        entries = grads if isinstance(grads, list | tuple) else []
        lists = [leaves(x["params"] if _is_group(x) else x, "grads") for x in entries]
        if tuple(map(len, lists)) != self._counts:
            raise ValueError(
                f"the groups have {self._counts} parameters, so grads must be a list with the "
                "gradients of each group, such as [grads.body, grads.head]"
            )
        return lists

    def set_lr(self, lr: Any) -> None:
        """Give all groups a rate, or each its own. A rate that is a tensor changes in place."""
        for number, group in enumerate(self.param_groups):
            rate = lr[number] if lf.ndim(lr) else lr
            if isinstance(group["lr"], lf.Tensor):
                group["lr"][...] = rate
            else:
                group["lr"] = rate

    def _settings(self) -> list[Any]:
        return list(map(self._kind._make, map(self._values_of, self.param_groups)))

    def _settings_state(self) -> dict[str, Any]:
        first, *later = (x._asdict() | {"lr": float(x.lr)} for x in self._settings())
        return dict(first, later_groups=later) if later else dict(first)

    def _saved_settings(self, state_dict: Mapping[str, Any], *other_keys: str) -> list[Any]:
        require_keys(state_dict, [*self._kind._fields, *other_keys], self)
        groups = [state_dict, *state_dict.get("later_groups", ())]
        if len(groups) != len(self._counts):
            raise ValueError(f"the state has {len(groups)} groups, not {len(self._counts)}")
        saved = [self._kind(*(_plain(x[name]) for name in self._kind._fields)) for x in groups]
        for settings in saved:
            settings.check()
        return saved

    def _adopt(self, saved: Sequence[Any]) -> None:
        self.set_lr([settings.lr for settings in saved])
        for group, settings in zip(self.param_groups, saved, strict=True):
            group.update(settings._asdict(), lr=group["lr"])

    def _saved_buffers(
        self, state_dict: Mapping[str, Any], name: str, *, are_wide: bool = False
    ) -> Tensors:
        buffers = [lf.array(saved).to_device(self.device) for saved in state_dict[name]]
        check_match(self.params, buffers, name, are_wide=are_wide)
        return buffers


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else value
