"""The processors that a function can be exported for, and the code that recognises them."""

from __future__ import annotations

import re
from dataclasses import replace

from lazyframe.backends.cpu import targets
from lazyframe.backends.cpu.targets import Target

_OTHER_NAMES = {
    "sse2": ("x86-64", "amd64", "x86-64-v1", "x86-64-v2"),
    "avx2": ("x86-64-v3", "haswell"),
    "avx512": ("x86-64-v4", "avx512f", "skylake-avx512"),
    "neon": ("aarch64", "arm64", "armv8", "armv8-a"),
}
_HOST = ("host", "native", "cpu")

# CPUID's leaf and subleaf, the register (0 is eax), and the bits there. AVX2 code is compiled for
# x86-64-v3, which also stands for SSE3 to SSE4.2, CX16, POPCNT, XSAVE and AVX.
_CPUID: dict[str, list[tuple[int, int, int, tuple[int, ...]]]] = {
    "avx2": [(1, 0, 2, (0, 9, 13, 19, 20, 23, 26, 27, 28)), (7, 0, 1, (5,))],
    "fma": [(1, 0, 2, (12,))],
    "movbe": [(1, 0, 2, (22,))],
    "f16c": [(1, 0, 2, (29,))],
    "bmi": [(7, 0, 1, (3,))],
    "bmi2": [(7, 0, 1, (8,))],
    "lzcnt": [(0x80000001, 0, 2, (5,))],
    "avx512f": [(7, 0, 1, (16,))],
    "avx512dq": [(7, 0, 1, (17,))],
    "avx512cd": [(7, 0, 1, (28,))],
    "avx512bw": [(7, 0, 1, (30,))],
    "avx512vl": [(7, 0, 1, (31,))],
    "avx512vbmi": [(7, 0, 2, (1,))],
    "avx512bf16": [(7, 1, 0, (5,))],
}

# The body is given as bytes, since LLVM has an assembler for the machine that it runs on alone.
_CPUID_FUNCTION = r"""
; push rbx; mov r8, rdx; mov eax, edi; mov ecx, esi; cpuid; store eax to edx at r8; pop rbx; ret
define internal void @cpuid(i32 %leaf, i32 %subleaf, ptr %registers) naked #0 prologue [27 x i8]
    c"\53\49\89\D0\89\F8\89\F1\0F\A2\41\89\00\41\89\58\04\41\89\48\08\41\89\50\0C\5B\C3" {
  unreachable
}
"""


def _plain(name: str) -> str:
    return re.sub(r"[^a-z0-9]", "", name.lower())


def find(name: str | None) -> Target:
    """Return the target that a user's name stands for, on Linux. None is this processor."""
    names = {x.name: x for x in targets.TARGETS}
    names |= {other: names[own] for own, others in _OTHER_NAMES.items() for other in others}
    spellings = {_plain(spelling): target for spelling, target in names.items()}
    spellings |= {_plain(x.architecture + x.name): x for x in targets.TARGETS}
    key = re.sub(r"(unknown|pc)?linux(gnu)?$", "", _plain(str(name)))
    target = targets.host() if name is None or key in _HOST else spellings.get(key)
    if target is None:
        choices = ("/".join([x.name, *_OTHER_NAMES.get(x.name, ())]) for x in targets.TARGETS)
        raise ValueError(f"there is no target {name!r}: choose from native, {', '.join(choices)}")
    return replace(target, triple=f"{target.architecture}-unknown-linux-gnu")


def recogniser(target: Target) -> str:
    """Return the IR of `i1 @has_features()`, and of the attributes #0 that any processor suits."""
    oldest = targets.SSE2 if target.architecture == "x86_64" else targets.NEON
    lines = [
        f'attributes #0 = {{ nounwind "target-cpu"="{oldest.cpu}" "target-features"="" }}',
        "define internal i1 @has_features() #0 {",
    ]
    if not target.features:
        return "\n".join([*lines, "ret i1 true }"])

    def require(number: int, value: str, mask: int) -> list[str]:
        return [
            f"%value{number} = {value}",
            f"%bits{number} = and i32 %value{number}, {mask}",
            f"%has{number} = icmp eq i32 %bits{number}, {mask}",
            f"br i1 %has{number}, label %after{number}, label %lacks",
            f"after{number}:",
        ]

    # Leaves past the last one repeat another's answer, but a processor with F16C has leaf 7.
    needs = sorted(x for flag in target.features.split(",") for x in _CPUID[flag[1:]])
    lines.append("%registers = alloca [4 x i32]")
    for number, (leaf, subleaf, register, bits) in enumerate(needs):
        lines.append(f"call void @cpuid(i32 {leaf}, i32 {subleaf}, ptr %registers)")
        lines.append(f"%at{number} = getelementptr i32, ptr %registers, i64 {register}")
        lines += require(number, f"load i32, ptr %at{number}", sum(1 << bit for bit in bits))
    # The system must also save the wide registers.
    lines.append("%saved = call i64 @llvm.x86.xgetbv(i32 0)")
    lines += require(len(needs), "trunc i64 %saved to i32", 0xE6 if target.has("avx512f") else 6)
    return "\n".join([*lines, "ret i1 true", "lacks: ret i1 false }", _CPUID_FUNCTION])
