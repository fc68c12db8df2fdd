"""CUDA C to machine code, which needs no GPU. CuPy's own compiler would flush subnormals."""

from __future__ import annotations

from typing import Any

from cuda.bindings import nvrtc
from cuda.pathfinder import find_nvidia_header_directory

from lazyframe.backends import disk_cache
from lazyframe.errors import DeviceError

# No contraction: one value of a graph has one rounding, wherever it is computed.
OPTIONS = ("--std=c++17", "--fmad=false", "--ftz=false", "--prec-div=true", "--prec-sqrt=true")


def cubin(source: str, architecture: str) -> bytes:
    """Return the code for an architecture such as "sm_90", from the disk cache if it is there."""
    key = f"{architecture} {_checked(nvrtc.nvrtcVersion())}\n{source}"
    return disk_cache.cached(key, lambda: _compile(source, architecture))


def _compile(source: str, architecture: str) -> bytes:
    options = [x.encode() for x in (*OPTIONS, f"--gpu-architecture={architecture}")]
    if "#include" in source:  # a user's, which may want cuda_fp16.h
        options.append(f"-I{find_nvidia_header_directory('cudart')}".encode())
    (program,) = _checked(nvrtc.nvrtcCreateProgram(source.encode(), b"kernels.cu", 0, [], []))
    try:
        if nvrtc.nvrtcCompileProgram(program, len(options), options)[0]:
            log = _read(program, nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog)
            text = log.rstrip(b"\0").decode(errors="replace")
            raise DeviceError(f"NVRTC cannot compile for {architecture}:\n{text}")
        return _read(program, nvrtc.nvrtcGetCUBINSize, nvrtc.nvrtcGetCUBIN)
    finally:
        nvrtc.nvrtcDestroyProgram(program)


def _read(program: Any, get_size: Any, get: Any) -> bytes:
    data = bytearray(*_checked(get_size(program)))
    _checked(get(program, data))
    return bytes(data)


def _checked(answer: tuple[Any, ...]) -> tuple[Any, ...]:
    if answer[0]:
        raise DeviceError(f"NVRTC failed with {answer[0].name}")
    return answer[1:]
