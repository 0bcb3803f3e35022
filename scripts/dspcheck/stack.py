"""Bounds the stack that any chain of calls needs, because the DSP's thread stacks have no guard page."""

import re
from typing import NamedTuple

from dspcheck.control_flow import Program
from dspcheck.disassembly import Function

# A thread's entry runs an op, which runs a task, which runs a kernel, which may report progress.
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
    calls_pointer: bool = False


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


class Chains:
    """The hungriest chain of direct calls from each function."""

    def __init__(self, program: Program) -> None:
        self._program = program
        self._known: dict[Function, Chain | None] = {}

    def of(self, function: Function) -> Chain:
        if function in self._known:
            if (known := self._known[function]) is None:
                raise UnboundedError(f"{function.name} is recursive, so its stack has no bound")
            return known
        self._known[function] = None
        calls = [call for node in self._program.graph(function) for call in node.calls]
        callees = [self.of(call.callee) for call in calls if call.callee]
        below = max(callees, default=Chain())
        size = frame_bytes(function)
        self._known[function] = chain = Chain(
            size + below.size,
            (f"{function.name} ({size})", *below.frames),
            any(call.indirect for call in calls) or any(callee.calls_pointer for callee in callees),
        )
        return chain


def worst_stack(program: Program) -> list[Chain]:
    """A stack is direct chains joined by pointer calls, which may reach any function not yet on it."""
    chains = sorted(map(Chains(program).of, program.functions), reverse=True)
    callers = [chain for chain in chains if chain.calls_pointer][:POINTER_CALL_DEPTH]
    return callers + [chain for chain in chains if chain not in callers][:1]


def check(program: Program, limit: int) -> list[str]:
    try:
        chains = worst_stack(program)
    except UnboundedError as error:
        return [str(error)]
    size = sum(chain.size for chain in chains)
    if size <= limit:
        return []
    frames = "; ".join(" -> ".join(chain.frames) for chain in chains)
    return [f"the stack may need {size} bytes, and a thread has {limit}: {frames}"]
