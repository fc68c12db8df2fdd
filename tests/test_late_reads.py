"""State that a compiled function changes, and that a function which it calls then reads."""

import array
import collections
import types

import pytest

import lazyframe as lf

SETTINGS = """
step = 0
def read():
    return step
def advance():
    global step
    step += 1
"""


def module():
    made = types.ModuleType("settings")
    exec(SETTINGS, vars(made))
    return made


def a_global():
    settings = module()
    return settings.advance, settings.read


def a_global_from_outside():
    settings = module()

    def advance():
        settings.step += 1

    return advance, settings.read


def a_cell():
    step = 0

    def advance():
        nonlocal step
        step += 1

    return advance, lambda: step


def an_item(size=1):
    counts = [0] * size

    def advance():
        counts[0] += 1

    return advance, lambda: sum(counts)


def an_item_of_many():
    return an_item(100)


def an_item_from_the_end():
    counts = [0]

    def advance():
        counts[0] += 1

    return advance, lambda: counts[-1]


class Slotted:
    __slots__ = ("step",)


def an_attribute(holder):
    def advance():
        holder.step += 1

    return advance, lambda: holder.step


def a_slot():
    holder = Slotted()
    holder.step = 0
    return an_attribute(holder)


def an_inherited_attribute():
    return an_attribute(type("Counter", (), {"step": 0})())


def an_attribute_of_the_class():
    holder = type("Counter", (), {"step": 0})()

    def advance():
        type(holder).step += 1

    return advance, lambda: holder.step + len(vars(holder))


def a_list(kind=list):
    history = kind()
    return lambda: history.append(1), lambda: len(history)


def a_subclass_of_list():
    return a_list(type("History", (list,), {}))


def a_full_ring():
    ring = collections.deque([0] * 9, 9)
    return lambda: ring.append(1), lambda: sum(ring)


STATES = [a_global, a_global_from_outside, a_cell, a_slot, a_list, a_subclass_of_list, a_full_ring]
STATES += [an_item, an_item_of_many, an_item_from_the_end]
STATES += [an_inherited_attribute, an_attribute_of_the_class]


@pytest.mark.parametrize("make", STATES)
def test_each_call_sees_the_change_before_it(make):
    advance, read = make()

    @lf.compile
    def step(x):
        advance()
        return x * read()

    assert [int(step(lf.ones((), int))) for _ in range(6)] == [1, 2, 3, 4, 5, 6]
    assert read() == 6


def test_a_number_of_a_class_is_an_input_until_an_instance_hides_it():
    cls = type("Settings", (), {"rate": 0.5})
    first, second = cls(), cls()
    both = lf.compile(lambda x: x * first.rate + second.rate)
    for turn in range(8):
        cls.rate = turn + 0.5
        if turn == 5:
            second.rate = 100.0
        assert float(both(lf.ones(()))) == first.rate + second.rate
    assert both.cache_info().misses <= 3


def test_an_assignment_that_names_nothing_happens_at_each_call():
    holder = types.SimpleNamespace(a=1, b=1.0)

    @lf.compile
    def decay(x):
        for name in "ab":
            setattr(holder, name, getattr(holder, name) * 2)
        return x * holder.a

    assert [int(decay(lf.ones((), int))) for _ in range(6)] == [2, 4, 8, 16, 32, 64]
    assert (holder.a, holder.b, type(holder.a), decay.cache_info().misses) == (64, 64, int, 2)


def test_a_write_to_an_array_of_python_happens_at_each_call():
    total = array.array("d", [0])

    @lf.compile
    def add(x):
        total[0] = total[0] + 2
        return x

    for _ in range(3):
        total[0] = 0
        add(lf.ones(2))
        assert total[0] == 2


def test_a_variable_is_deleted_at_each_call():
    @lf.compile
    def forget(x):
        nonlocal scratch
        del scratch
        return x

    for _ in range(3):
        scratch = 1
        forget(lf.ones(2))
        assert "scratch" not in locals()
