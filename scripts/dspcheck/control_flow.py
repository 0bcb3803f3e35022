"""Where control can go from each packet: branches, hardware loops, calls and returns."""

import re
from dataclasses import dataclass, field

from dspcheck.disassembly import Function, Instruction, Packet

_DIRECT = re.compile(r"\b(jump|call)(?::n?t)? #*(0x[0-9a-f]+)")
_INDIRECT = re.compile(r"\b(jumpr|callr)h?(?::n?t)? r(\d+)")
_LOOP_SETUP = re.compile(r"loop([01])\(#*(0x[0-9a-f]+)")
_LINK_REGISTER = "31"


@dataclass
class Call:
    instruction: Instruction
    callee: Function | None  # None for an import, and for a call through a pointer
    indirect: bool
    tail: bool  # a jump: the callee returns in this function's place

    @property
    def conditional(self) -> bool:
        return self.instruction.text.startswith("if ")


@dataclass(eq=False)
class Node:
    packet: Packet
    successors: list["Node"] = field(default_factory=list)
    calls: list[Call] = field(default_factory=list)
    returns: bool = False


class Program:
    """The functions of one file, with a graph of each: a node for every packet, the entry first."""

    def __init__(self, functions: list[Function]) -> None:
        self.functions = functions
        self._by_name = {function.name: function for function in functions}
        self._by_place = {(function.section, function.address): function for function in functions}
        self._graphs: dict[Function, list[Node]] = {}

    def graph(self, function: Function) -> list[Node]:
        if function not in self._graphs:
            nodes = {packet.address: Node(packet) for packet in function.packets}
            graph = list(nodes.values())
            for node, following in zip(graph, [*graph[1:], None], strict=True):
                if self._add_branches(function, node, nodes) and following:
                    node.successors.append(following)
            _close_hardware_loops(graph[0], nodes)
            self._graphs[function] = graph
        return self._graphs[function]

    def _add_branches(self, function: Function, node: Node, nodes: dict[int, Node]) -> bool:
        """Returns whether control may also fall through."""
        falls_through = True
        for instruction in node.packet.instructions:
            if match := _DIRECT.search(instruction.text):
                leaves, target = match[1] == "jump", int(match[2], 16)
                if instruction.symbol:
                    node.calls.append(Call(instruction, self._by_name.get(instruction.symbol), False, leaves))
                elif leaves and target in nodes:
                    node.successors.append(nodes[target])
                else:
                    callee = self._by_place.get((function.section, target))
                    node.calls.append(Call(instruction, callee, False, leaves))
            elif match := _INDIRECT.search(instruction.text):
                leaves = match[1] == "jumpr"
                if leaves and match[2] == _LINK_REGISTER:
                    node.returns = True
                else:  # the build allows no jump tables
                    node.calls.append(Call(instruction, None, True, leaves))
            elif "dealloc_return" in instruction.text:
                leaves = node.returns = True
            else:
                continue
            falls_through &= not leaves or instruction.text.startswith("if ")
        return falls_through


def _close_hardware_loops(entry: Node, nodes: dict[int, Node]) -> None:
    """A loop's end does not name its start, so this follows the two start registers along every path."""
    if not any(node.packet.ends_loops for node in nodes.values()):
        return
    back_edges: dict[tuple[Node, Node], None] = {}
    pending: list[tuple[Node, tuple[Node | None, ...]]] = [(entry, (None, None))]
    seen = set(pending)
    while pending:
        node, before = pending.pop()
        starts = list(before)
        for instruction in node.packet.instructions:
            if match := _LOOP_SETUP.search(instruction.text):
                starts[int(match[1])] = nodes[int(match[2], 16)]
        steps = []
        for loop in node.packet.ends_loops:
            if start := starts[loop]:
                back_edges[node, start] = None
                steps.append((start, tuple(starts)))
            starts[loop] = None
        steps += [(successor, tuple(starts)) for successor in node.successors]
        pending += [step for step in steps if step not in seen]
        seen.update(steps)
    for end, start in back_edges:
        end.successors.append(start)
