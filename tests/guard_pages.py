"""A debug mode in which compiled code dies of any access beyond one end of a buffer.

One mapping is cut into slots, each of which ends in a page that cannot be touched. Each input,
output, constant, temporary and piece of scratch gets a slot, and lies against one of its guards.
"""

import ctypes
import functools
import mmap

import numpy as np
from programs import Unsure

from lazyframe.backends import disk_cache, memory
from lazyframe.backends.cpu import driver, render
from lazyframe.compiler import placement

SLOT, SLOTS = 1 << 26, 2048
ROOM = SLOT - mmap.PAGESIZE
NO_RESERVE = 0x4000  # Linux's MAP_NORESERVE


@functools.cache
def _slots():
    mapping = mmap.mmap(-1, SLOT * SLOTS, mmap.MAP_SHARED | NO_RESERVE)
    slots = np.frombuffer(mapping, np.uint8)
    for end in range(slots.ctypes.data + ROOM, slots.ctypes.data + slots.size, SLOT):
        assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(end), mmap.PAGESIZE, 0) == 0
    return slots[SLOT:]


def fence_buffers(patch, side):
    """Put the "start" or the "end" of all buffers against guard pages, for one thread."""
    pack, bind = placement.pack, driver.bind

    def offset(nbytes):
        is_arena = nbytes % SLOT == 0  # of a loop, whose own buffers are in slots already
        if nbytes > ROOM and not is_arena:
            raise Unsure("a buffer is larger than a slot")
        return 0 if side == "start" or is_arena else ROOM - nbytes

    def spread(uses):
        offsets, size = pack(uses)
        return {buffer: at + offset(buffer.nbytes) for buffer, at in offsets.items()}, size

    def fenced(array, slot):
        at = slot * SLOT + (offset(array.nbytes) if array.size else ROOM)
        new = np.ndarray(array.shape, array.dtype, _slots(), at)
        new[...] = array
        return new

    def poisoned(make):
        array = make()
        array.reshape(-1).view(np.uint8)[...] = 0x7F  # a missing store must not look right
        return array

    def bind_fenced(steps, *, inputs, makers, constants, **options):
        def executable(*arrays):
            given = [*arrays, *map(poisoned, makers)]
            workspace = _slots()[(len(given) + len(constants)) * SLOT :]
            if options["arena_bytes"] + options["scratch_bytes"] >= workspace.size:
                raise Unsure("there are more buffers than slots")
            own = [fenced(x, slot) for slot, x in enumerate([*given, *constants])]
            made = [functools.partial(own.__getitem__, i) for i in range(inputs, len(given))]
            with patch.context() as inner:
                inner.setattr(memory, "allocator", lambda *_: lambda: workspace)
                run = bind(
                    steps, inputs=inputs, makers=made, constants=own[len(given) :], **options
                )
            run(*own[:inputs])
            for old, new in zip(given, own, strict=False):
                if old.tobytes() != new.tobytes():  # an input may be read-only
                    old[...] = new
            return tuple(given[slot] for slot in options["results"])

        return executable

    patch.setenv("LAZYFRAME_NUM_THREADS", "1")  # the workers allocate their own scratch
    patch.setattr(disk_cache, "cached", lambda key, build: build())
    patch.setattr(placement, "_padded", lambda x: max(1, -(-x.nbytes // SLOT)) * SLOT)
    patch.setattr(placement, "pack", spread)
    patch.setattr(render, "pack", spread)
    patch.setattr(driver, "bind", bind_fenced)
