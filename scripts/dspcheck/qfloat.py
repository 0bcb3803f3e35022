"""Proves that a qfloat value is read only as a qfloat operand, and that such an operand is nothing else.

From v79 a qfloat lane has hidden bits, which any other instruction loses, and clang 22 spills and copies such
registers as plain vectors. This is a forward data-flow analysis of what each vector register may hold.
It takes every branch to be possible, and applies to every version, since an older library may run on a newer
chip. To check single objects: scripts/check_dsp.py code FILE.o
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from dspcheck.control_flow import Call, Node, Program
from dspcheck.disassembly import Function, Instruction

_OPERAND = r"v(\d+)(?::(\d+))?\b((?:\.\w+)*)"
_ANY_OPERAND = re.compile(rf"\b{_OPERAND}")
_ASSIGNMENT = re.compile(rf"(if \(.*?\) )?{_OPERAND} (\S?)= (.*)")
# The compiler makes a zero from whatever a register holds.
_ZEROING = re.compile(r"v(?:xor|sub)\((v[\d:]+(?:\.[bhw])?),\1\)")

_ALL = (1 << 32) - 1
_RESULTS = 0b11  # v0 and v1


class State(NamedTuple):
    """For each kind of value, the vector registers that may hold one, as a bit mask."""

    qf32: int = 0
    qf16: int = 0
    plain: int = 0
    argument: int = 0  # whatever the caller left there
    called: int = 0  # a qfloat value that has crossed a call or a return

    @property
    def qfloat(self) -> int:
        return self.qf32 | self.qf16 | self.called

    def join(self, other: "State") -> "State":
        return State(*(mine | theirs for mine, theirs in zip(self, other, strict=True)))

    def without(self, registers: int) -> "State":
        return State(*(mask & ~registers for mask in self))


@dataclass
class Access:
    instruction: Instruction
    registers: int
    kind: str  # a field of State
    suffixes: list[str]
    conditional: bool = False


@dataclass
class Summary:
    """What a caller must know of a function."""

    arguments: int = 0  # the registers that it reads before writing them
    qfloat_results: int = 0


def _access(instruction: Instruction, first: str, second: str | None, suffix: str) -> Access:
    suffixes = suffix.split(".")[1:]
    kind = next((name for name in suffixes if name in ("qf32", "qf16")), "plain")
    return Access(instruction, 1 << int(first) | 1 << int(second or first), kind, suffixes)


class Effects:
    """The vector registers that one packet reads and writes."""

    def __init__(self, node: Node) -> None:
        self.reads: list[Access] = []
        self.writes: list[Access] = []
        for instruction in node.packet.instructions:
            sources = instruction.text
            if match := _ASSIGNMENT.match(sources):
                write = _access(instruction, match[2], match[3], match[4])
                write.conditional = bool(match[1])
                self.writes.append(write)
                accumulates = match[5] or match[6].startswith("vinsert")
                if not accumulates:
                    sources = "" if _ZEROING.fullmatch(match[6]) else match[6]
            self.reads += [_access(instruction, *operand) for operand in _ANY_OPERAND.findall(sources)]

    def after(self, state: State) -> State:
        return _written(state, [write for write in self.writes if "tmp" not in write.suffixes])

    def seen_by(self, read: Access, state: State) -> State:
        """A packet reads before it writes, except through .new, .cur and .tmp."""
        forwarded = [
            write
            for write in self.writes
            if write.instruction is not read.instruction
            and ("new" in read.suffixes or "cur" in write.suffixes or "tmp" in write.suffixes)
        ]
        return _written(state, forwarded)


def _written(state: State, writes: list[Access]) -> State:
    for write in writes:
        kept = state if write.conditional else state.without(write.registers)
        state = kept.join(State(**{write.kind: write.registers}))
    return state


def _names(registers: int) -> str:
    return " and ".join(f"v{number}" for number in range(32) if registers >> number & 1)


def _misuse(read: Access, state: State) -> str | None:
    if wrong := read.registers & state.called:
        return f"{_names(wrong)} may hold a qfloat value that has crossed a call"
    if read.kind != "plain":
        wrong = read.registers & (
            state.plain | state.argument | (state.qf16 if read.kind == "qf32" else state.qf32)
        )
        return f"{_names(wrong)} may hold something other than {read.kind}" if wrong else None
    if wrong := read.registers & state.qfloat:
        text = read.instruction.text
        fate = "stored or spilled" if re.match(r"(if \(.*?\) )?vmem", text) else "moved or used as plain bits"
        return f"{_names(wrong)} may hold a qfloat value, which is {fate} before its convert"
    return None


class Analysis:
    def __init__(self, program: Program) -> None:
        self.problems: list[str] = []
        self._program = program
        self._summaries: dict[Function, Summary] = {}

    def summary(self, function: Function | None) -> Summary:
        """Checks the function, once. Imports and function pointers are taken to pass no vectors."""
        if function is None:
            return Summary()
        if function not in self._summaries:
            self._summaries[function] = summary = Summary()
            effects = {node: Effects(node) for node in self._program.graph(function)}
            for node, state in self._solve(effects).items():
                for instruction, problem in self._check(node, effects[node], state, summary):
                    self.problems.append(function.complaint(instruction, problem))
        return self._summaries[function]

    def _solve(self, effects: dict[Node, Effects]) -> dict[Node, State]:
        """The state before each reachable packet."""
        entry = next(iter(effects))
        states = {entry: State(argument=_ALL)}
        pending = [entry]
        while pending:
            node = pending.pop()
            state = effects[node].after(states[node])
            for call in node.calls:
                if not call.tail:
                    state = self._after_call(call, state)
            for successor in node.successors:
                joined = states.get(successor, State()).join(state)
                if states.get(successor) != joined:
                    states[successor] = joined
                    pending.append(successor)
        return states

    def _after_call(self, call: Call, state: State) -> State:
        called = state.qfloat & ~_RESULTS | self.summary(call.callee).qfloat_results
        after = State(plain=_ALL, called=called)
        return after.join(state) if call.conditional else after

    def _check(
        self, node: Node, effects: Effects, state: State, summary: Summary
    ) -> Iterator[tuple[Instruction, str]]:
        for read in effects.reads:
            seen = effects.seen_by(read, state)
            summary.arguments |= read.registers & seen.argument
            if problem := _misuse(read, seen):
                yield read.instruction, problem
        state = effects.after(state)
        if node.returns:
            summary.qfloat_results |= state.qfloat & _RESULTS
        for call in node.calls:
            callee = self.summary(call.callee)
            summary.arguments |= callee.arguments & state.argument
            if call.tail:
                summary.qfloat_results |= callee.qfloat_results
            if passed := callee.arguments & state.qfloat:
                yield (
                    call.instruction,
                    f"{_names(passed)} may hold a qfloat value, which is passed to a function",
                )


def check(program: Program) -> list[str]:
    analysis = Analysis(program)
    for function in program.functions:
        analysis.summary(function)
    return list(dict.fromkeys(analysis.problems))
