"""From counted work to an estimate of time on a chip. docs/npu-performance.md explains the rules."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, fields
from typing import Any

from dspcheck.disassembly import Function
from packets import Cost, cost_of

CYCLES_PER_PACKET = 2  # of one thread
CYCLES_PER_READOUT = 110  # of one HMX output tile
SECONDS_PER_COMMAND = 2e-6  # assumed: dispatch, barriers and the first DMA
TILE_PRODUCTS = 32**3

# The kernels whose compiled loops stand for each kind of command.
KERNELS = {
    ("matmul", True): r"expand_quantisedI\w*4Q4_0|prepare_token_pair|collect_rows|gate_sumsILb0",
    ("matmul", False): r"ScheduledDotI\w*4Q4_0",
    ("attention", True): r"attention_(peaks|weights)",
    ("attention", False): r"attention_(keys|values)",
}


@dataclass(frozen=True)
class Chip:
    name: str
    title: str
    version: int
    threads: int
    vtcm_mib: int
    mhz: int
    dma_mb_per_s: int
    hmx_gmac_per_s: int
    published: bool


@dataclass(frozen=True)
class Instructions:
    """HVX instructions by resource, in the order of hvx::model::Resource."""

    none: int
    alu: int
    double_alu: int
    multiply: int
    double_multiply: int
    shift: int
    permute: int
    permute_shift: int
    load: int
    store: int
    unaligned_load: int
    unaligned_store: int
    whole_packet: int

    def floor(self) -> float:
        """The fewest packets that could hold those which may share one."""
        doubles = self.double_alu + self.double_multiply + self.permute_shift
        unaligned = self.unaligned_load + self.unaligned_store
        singles = self.alu + self.multiply + self.shift + self.permute + self.load + self.store + unaligned
        return max(
            (singles + 2 * doubles) / 4,
            self.multiply / 2 + self.double_multiply,
            self.shift + self.permute_shift,
            self.permute + self.permute_shift + unaligned,
            self.load + 2 * unaligned,
            self.store + 2 * unaligned,
        )


@dataclass
class Times:
    """Seconds for which each resource is busy, and for the whole."""

    products: float = 0  # the part of `hmx` that is not read-outs
    hmx: float = 0
    hvx: float = 0
    dram: float = 0
    total: float = 0

    def add(self, other: "Times", repeats: float = 1) -> None:
        for field in fields(self):
            setattr(self, field.name, getattr(self, field.name) + repeats * getattr(other, field.name))

    def bound(self) -> str:
        return max(("hmx", "hvx", "dram"), key=lambda name: getattr(self, name)).upper()


def inner_loops(function: Function) -> Iterator[Cost]:
    """The function's innermost hardware loops that use HVX."""
    texts = (each.text for packet in function.packets for each in packet.instructions)
    starts = {int(match[1], 16) for text in texts if (match := re.search(r"loop0\(#*(0x[0-9a-f]+)", text))}
    first = None
    for index, packet in enumerate(function.packets):
        if packet.address in starts:
            first = index
        if packet.ends_loops and first is not None:
            cost = cost_of(function.packets[first : index + 1])
            first = None
            if cost.count(r"\bv\d+"):
                yield cost


def slack_of(functions: list[Function], pattern: str) -> float:
    """How far the compiled loops of some kernels, stalls included, lie above their floors."""
    loops = [cost for each in functions if re.search(pattern, each.name) for cost in inner_loops(each)]
    if not loops:
        raise ValueError(f"the library has no vector loop in a function that matches {pattern}")
    return sum(cost.packets + cost.stalls for cost in loops) / sum(cost.floor for cost in loops)


class Estimator:
    def __init__(self, chip: Chip, functions: list[Function]) -> None:
        self.chip = chip
        self.slack = {kind: slack_of(functions, pattern) for kind, pattern in KERNELS.items()}

    def command(self, work: dict[str, Any]) -> Times:
        chip = self.chip
        on_hmx = work["tile_operations"] != 0
        instructions = Instructions(*work["instructions"])
        # In an asm statement each instruction has a packet to itself, and waits for the one before.
        packets = 2 * instructions.whole_packet + instructions.floor() * self.slack.get(
            (work["op"], on_hmx), 2
        )
        cycle = 1e-6 / chip.mhz
        byte = 1e-6 / chip.dma_mb_per_s
        products = work["tile_operations"] * TILE_PRODUCTS * 1e-9 / chip.hmx_gmac_per_s
        hmx = products + work["tile_stores"] * CYCLES_PER_READOUT * cycle
        hvx = packets * CYCLES_PER_PACKET * cycle / chip.threads
        dram = (work["read_bytes"] + work["written_bytes"]) * byte
        # A matmul prepares its input before anything else starts. The rest overlaps.
        alone = work["input_bytes"] * byte
        return Times(products, hmx, hvx, dram, SECONDS_PER_COMMAND + alone + max(hmx, hvx, dram - alone))
