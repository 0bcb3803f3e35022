"""What a loop of Hexagon code costs: its packets, the stalls between them, and the fewest it could take.

The rules are those of the HVX manual. A packet has four slots, and one vector load, two multipliers, one
shifter and one permuter. Those last four are its compute units: a simple operation, or a load that is not
.tmp, takes any of them. Memory is taken never to stall.
"""

import re
from collections import Counter
from dataclasses import dataclass

from dspcheck.control_flow import Node, Program
from dspcheck.disassembly import Function, Packet

_VECTOR = re.compile(r"\bv(\d+)(?::(\d+))?\b")
_ASSIGNMENT = re.compile(r"(?:if \(.*?\) )?(\S+) \S?= (.*)")
_CONSTANT_TRIPS = re.compile(r"loop([01])\(#*(0x[0-9a-f]+),#+(0x[0-9a-f]+|\d+)\)")

# The first pattern that matches gives an HVX instruction's resources.
_CLASSES = [
    (re.compile(pattern), Counter(resources))
    for pattern, resources in [
        (r"\.tmp = vmem", {"vector loads": 1}),
        (r"vmemu", {"vector loads": 2, "permuter": 1, "compute units": 1}),
        (r"= vmem", {"vector loads": 1, "compute units": 1}),
        (r"vmem.*\.new$", {}),
        (r"vmem", {"compute units": 1}),
        (
            r"qf(32|16) = vmpy|v\d+:\d+\S* \+?= v[dr]?mpy|vmpy\w*\(.*v\d+\.u?h\)",
            {"multipliers": 2, "compute units": 2},
        ),
        (r"\+= vrmpy\(v\S*,v|\.u?h\):sat", {"multipliers": 2, "compute units": 2}),
        (r"mpy|vsplat|vinsert|vand\(\S*,r\d", {"multipliers": 1, "compute units": 1}),
        (
            r"v\d+:\d+\S* \|?= v(shuff|deal|unpack|lut16)\(|\|= vlut",
            {"permuter": 1, "shifter": 1, "compute units": 2},
        ),
        (
            r"v(shuff|deal|deale|pack[eo]?|lut32|ror|l?align|r?delta|setq2?)\(",
            {"permuter": 1, "compute units": 1},
        ),
        (
            r"qf(32|16)|\.[sh]f = v\d|= v\d+\.[sh]f$|v(as[lr]|lsr|round|cl0|rotr|popcount)\(",
            {"shifter": 1, "compute units": 1},
        ),
        (r"^v\d+:\d+", {"compute units": 2}),
        (r"", {"compute units": 1}),
    ]
]
_PER_PACKET = {
    "slots": 4,
    "compute units": 4,
    "multipliers": 2,
    "shifter": 1,
    "permuter": 1,
    "vector loads": 1,
    "loads and stores": 2,
}


def resources(text: str) -> Counter[str]:
    if text == "nop":
        return Counter()
    used = Counter({"slots": 1, "loads and stores": int("mem" in text)})
    if _VECTOR.search(text):
        used += next(more for pattern, more in _CLASSES if pattern.search(text))
    return used


def _registers(text: str) -> set[int]:
    return {int(number) for pair in _VECTOR.findall(text) for number in pair if number}


def _written(packet: Packet, only: str = "") -> set[int]:
    targets = (
        match[1] for instruction in packet.instructions if (match := _ASSIGNMENT.match(instruction.text))
    )
    return {register for target in targets if only in target for register in _registers(target)}


def stalls(before: Packet, packet: Packet) -> bool:
    """A multiply, shift or permute waits for any vector from the packet just before but its accumulator."""
    loaded_here = _written(packet, ".cur") | _written(packet, ".tmp")
    fresh = _written(before) - _written(before, ".tmp") - loaded_here
    return any(
        _registers(match[2]) & fresh
        for instruction in packet.instructions
        if resources(instruction.text).keys() & {"multipliers", "shifter", "permuter"}
        and (match := _ASSIGNMENT.match(instruction.text))
    )


@dataclass
class Cost:
    """Of one trip round a loop."""

    trace: list[Packet]
    stalls: int
    floor: float  # the packets that its instructions would fill if no order bound them
    bound: str  # the resource that sets the floor

    @property
    def packets(self) -> int:
        return len(self.trace)

    def count(self, pattern: str) -> int:
        return sum(
            bool(re.search(pattern, each.text)) for packet in self.trace for each in packet.instructions
        )


def cost_of(trace: list[Packet]) -> Cost:
    used = sum((resources(each.text) for packet in trace for each in packet.instructions), Counter[str]())
    bound = max(_PER_PACKET, key=lambda name: used[name] / _PER_PACKET[name])
    waits = sum(stalls(trace[index - 1], packet) for index, packet in enumerate(trace))
    return Cost(trace, waits, used[bound] / _PER_PACKET[bound], bound)


def _cycles(graph: list[Node]) -> list[tuple[int, int]]:
    """The first and last packet of each loop: a backward branch that straight code can reach again."""
    index = {node: position for position, node in enumerate(graph)}
    return [
        (index[start], last)
        for last, node in enumerate(graph)
        for start in node.successors
        if index[start] <= last
        and all(graph[at + 1] in graph[at].successors for at in range(index[start], last))
    ]


def _trace(graph: list[Node], first: int, last: int) -> list[Packet]:
    """One trip, with inner loops repeated. Raises ValueError if that cannot be known from the code."""
    texts = (each.text for node in graph[first:last] for each in node.packet.instructions)
    trips = {int(match[2], 16): int(match[3], 0) for text in texts if (match := _CONSTANT_TRIPS.match(text))}
    trace: list[Packet] = []
    for at, node in enumerate(graph[first : last + 1], first):
        trace.append(node.packet)
        if node.calls:
            raise ValueError(f"a call at {node.packet.address:#x}")
        for target in set(node.successors) - {
            *graph[at + 1 : at + 2],
            *([graph[first]] if at == last else []),
        }:
            if target.packet.address not in trips:
                raise ValueError(f"a branch or an inner loop of unknown length at {node.packet.address:#x}")
            trace += trace[trace.index(target.packet) :] * (trips[target.packet.address] - 1)
    return trace


def hot_loop(program: Program, function: Function) -> list[Packet]:
    """The packets of one trip round the function's longest loop."""
    graph = program.graph(function)
    try:
        return _trace(graph, *max(_cycles(graph), key=lambda cycle: cycle[1] - cycle[0]))
    except ValueError as error:
        raise ValueError(f"cannot count the loop of {function.name}: {error}") from error
