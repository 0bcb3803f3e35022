"""Bounds the stack that any chain of calls needs."""

import re
from typing import NamedTuple

from dspcheck.control_flow import Program
from dspcheck.disassembly import Function

# A thread's entry runs an op, which runs a task, which runs a kernel, which may report progress.
# Each of these calls is taken to reach whichever function needs most.
POINTER_CALL_DEPTH = 4

_ALLOCFRAME = re.compile(r"allocframe\((?:r29,)?#(0x[0-9a-f]+)\)")
_ADJUSTMENT = re.compile(r"r29 = (?:add|and)\(r29,#+(-?0x[0-9a-f]+)\)")
_OTHER_WRITE = re.compile(r"(^|\) )r29(:28)? \S?=")
_SAVED_BY_ALLOCFRAME = 8


class UnboundedError(Exception):
    pass


class Chain(NamedTuple):
    size: int = 0
    frames: tuple[str, ...] = ()


def frame_bytes(function: Function) -> int:
    total = 0
    for instruction in function.instructions():
        if match := _ALLOCFRAME.search(instruction.text):
            total += int(match[1], 16) + _SAVED_BY_ALLOCFRAME
        elif match := _ADJUSTMENT.search(instruction.text):
            drop = -int(match[1], 16) % (1 << 32)
            total += drop if drop < 1 << 31 else 0
        elif _OTHER_WRITE.search(instruction.text):
            raise UnboundedError(function.complaint(instruction, "its frame has no fixed size"))
    return total


def deepest_chain(program: Program) -> Chain:
    frames = {function: frame_bytes(function) for function in program.functions}
    deepest = Chain()
    for _ in range(POINTER_CALL_DEPTH + 1):
        chains: dict[Function, Chain | None] = {}
        deepest = max(
            (_chain(program, f, frames, chains, deepest) for f in program.functions), default=deepest
        )
    return deepest


def _chain(
    program: Program,
    function: Function,
    frames: dict[Function, int],
    chains: dict[Function, Chain | None],
    through_pointer: Chain,
) -> Chain:
    if function in chains:
        if (known := chains[function]) is None:
            raise UnboundedError(f"{function.name} is recursive, so its stack has no bound")
        return known
    chains[function] = None
    below = Chain()
    for node in program.graph(function):
        for call in node.calls:
            if call.callee:
                below = max(below, _chain(program, call.callee, frames, chains, through_pointer))
            elif call.indirect:
                below = max(below, through_pointer)
    size = frames[function]
    chains[function] = chain = Chain(size + below.size, (f"{function.name} ({size})", *below.frames))
    return chain


def check(program: Program, limit: int) -> list[str]:
    try:
        chain = deepest_chain(program)
    except UnboundedError as error:
        return [str(error)]
    if chain.size <= limit:
        return []
    return [f"the stack may need {chain.size} bytes, and a thread has {limit}: {' -> '.join(chain.frames)}"]
