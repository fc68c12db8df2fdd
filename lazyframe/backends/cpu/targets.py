"""The instruction sets that code is generated for."""

from __future__ import annotations

import functools
import platform
import sys
from dataclasses import dataclass, replace

from lazyframe import config
from lazyframe.errors import DeviceError


@dataclass(frozen=True)
class Target:
    """An instruction set. `features` lists, in LLVM's words, all that a processor needs for it."""

    name: str
    triple: str
    cpu: str
    features: str
    vector_bytes: int
    registers: int
    # For each function. Without a preferred width, LLVM would fill memory 256 bits at a time.
    attributes: str = 'nounwind "prefer-vector-width"="512" "min-legal-vector-width"="512"'

    @property
    def architecture(self) -> str:
        return self.triple.partition("-")[0]

    @property
    def has_fma(self) -> bool:
        return self.has("fma") or self.architecture == "aarch64"

    def has(self, feature: str) -> bool:
        return f"+{feature}" in self.features.split(",")


_SYSTEM = "apple-darwin" if sys.platform == "darwin" else "unknown-linux-gnu"
_X86, _ARM = f"x86_64-{_SYSTEM}", f"aarch64-{_SYSTEM}"
_V3 = "+avx2,+fma,+f16c,+bmi,+bmi2,+lzcnt,+movbe"
_V4 = f"{_V3},+avx512f,+avx512bw,+avx512cd,+avx512dq,+avx512vl"

AVX512_VBMI = Target(
    "avx512vbmi", _X86, "x86-64-v4", f"{_V4},+avx512vbmi", 64, 32
)  # shuffles bytes
AVX512 = Target("avx512", _X86, "x86-64-v4", _V4, 64, 32)
AVX2 = Target("avx2", _X86, "x86-64-v3", _V3, 32, 16)
SSE2 = Target("sse2", _X86, "x86-64", "", 16, 16)
NEON = Target("neon", _ARM, "generic", "", 16, 32)
AVX512_BF16 = replace(
    AVX512_VBMI, name="avx512bf16", features=f"{AVX512_VBMI.features},+avx512bf16"
)
TARGETS = (AVX512_BF16, AVX512_VBMI, AVX512, AVX2, SSE2, NEON)


@functools.cache
def supported() -> dict[str, Target]:
    """Return the targets that this processor can run by name, the best first."""
    from lazyframe.backends.cpu import jit

    machine = platform.machine().replace("arm64", "aarch64")
    return {
        target.name: target
        for target in TARGETS
        if target.architecture == machine
        and all(flag in jit.host_features() for flag in target.features.split(",") if flag)
    }


def host() -> Target:
    """Return the target that `LAZYFRAME_CPU` names, or else the best for this processor."""
    choices = supported()
    name = config.cpu() or next(iter(choices), platform.machine())
    if name not in choices:
        raise DeviceError(
            f"code for {name!r} cannot be generated and run on this processor",
            remedy=f"LAZYFRAME_CPU may be one of {list(choices)}.",
        )
    return choices[name]
