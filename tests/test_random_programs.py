"""Random programs give NumPy's results, through every tier and on every instruction set."""

import programs
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import lazyframe as lf
from lazyframe.backends.cpu import jit, native, targets


def drawn(sizes):
    return st.builds(
        programs.Program, st.randoms(use_true_random=True), st.just(sizes), st.integers(1, 12)
    )


@settings(max_examples=settings().max_examples * 4)
@given(drawn(programs.SMALL))
def test_uncompiled(program):
    programs.check(program, lf, lambda fn: fn)


@settings(max_examples=settings().max_examples * 4)
@given(drawn(programs.SMALL))
def test_compiled(program):
    programs.check(program, lf, lf.compile)


@pytest.mark.cpu_only
@settings(max_examples=settings().max_examples * 3)
@given(drawn(programs.SMALL) | st.builds(programs.at_two_sizes, st.integers(), st.integers(1, 6)))
def test_compiled_with_tiny_tiles_and_shared_code(program):
    with pytest.MonkeyPatch.context() as patch:
        programs.shrink_thresholds(patch)
        programs.check(program, lf, lf.compile)


@settings(max_examples=settings().max_examples * 2)
@given(drawn([1, 2, 2, 3, 3, 4, 9, 17]))
def test_as_the_body_of_a_loop(program):
    programs.check(program, lf, programs.in_a_loop(lf))


@given(drawn(programs.SMALL))
def test_as_a_step_of_a_scan_that_is_cut_into_tiles(program):
    with pytest.MonkeyPatch.context() as patch:
        programs.shrink_thresholds(patch)
        programs.check(program, lf, programs.in_a_scan(lf))


@pytest.mark.cpu_only
@pytest.mark.parametrize("target", targets.supported())
@given(drawn(programs.LARGE))
def test_compiled_at_sizes_that_have_tiles_and_threads(target, program):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LAZYFRAME_CPU", target)
        programs.check(program, lf, lf.compile)


@pytest.mark.parametrize(
    "target",
    [x for x in targets.TARGETS if x.name not in targets.supported()],
    ids=lambda x: x.name,
)
@pytest.mark.cpu_only
@given(drawn(programs.LARGE))
def test_code_for_other_processors_assembles(target, program):
    compile_here = native.compile

    def compile_for_both(graph, *constants):
        assert jit.assemble(native.generate(graph, target)[0], target)
        return compile_here(graph, *constants)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(native, "compile", compile_for_both)
        programs.check(program, lf, lf.compile)
