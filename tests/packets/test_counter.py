"""The packet counter, on loops whose cost is known."""

import os
import subprocess
import tempfile
import unittest
from pathlib import Path

from dspcheck.control_flow import Program
from dspcheck.disassembly import disassemble
from packets import Cost, cost_of, hot_loop

ASSEMBLE = ["--target=hexagon-unknown-elf", "-mv73", "-mhvx", "-mhvx-length=128b", "-c", "-xassembler", "-"]


def cost(code: str) -> Cost:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "loop.o"
        source = f"kernel:\n{code}\n{{ jumpr r31 }}\n"
        subprocess.run(
            [os.environ["HEXAGON_CXX"], *ASSEMBLE, "-o", path], input=source, text=True, check=True
        )
        program = Program(disassemble(path, os.environ["HEXAGON_OBJDUMP"]))
    return cost_of(hot_loop(program, program.functions[0]))


def loop(*packets: str) -> Cost:
    return cost("loop0(1f, r0)\n1:\n" + "\n".join(f"{{ {packet} }}" for packet in packets) + ":endloop0")


class CounterTest(unittest.TestCase):
    def test_a_multiply_waits_for_the_packet_before(self) -> None:
        self.assertEqual(loop("v0 = vand(v1,v2)", "v3.w += vrmpy(v0.ub,r1.b)").stalls, 1)
        self.assertEqual(loop("v0 = vand(v1,v2)", "r2 = r3", "v3.w += vrmpy(v0.ub,r1.b)").stalls, 0)

    def test_a_stall_may_cross_the_end_of_the_loop(self) -> None:
        self.assertEqual(loop("v3.sf = v1.qf32", "v1:0.qf32 = vmpy(v4.hf,v5.hf)").stalls, 1)

    def test_accumulators_simple_operations_and_forwarded_loads_do_not_wait(self) -> None:
        self.assertEqual(loop("v3.w += vrmpy(v0.ub,r1.b)", "v4 = vand(v3,v3)").stalls, 0)
        self.assertEqual(loop("v3.w += vrmpy(v0.ub,r1.b); v0.cur = vmem(r2+#0)").stalls, 0)

    def test_the_scarcest_resource_sets_the_floor(self) -> None:
        for packet, floor, bound in [
            ("v0.qf32 = vmpy(v1.sf,v2.sf)", 1, "multipliers"),
            ("v0.w = vrmpy(v1.ub,r1.b)", 0.5, "multipliers"),
            ("v0.sf = v1.w", 1, "shifter"),
            ("v0.h = vshuff(v1.h)", 1, "permuter"),
            ("v0 = vmem(r1+#0)", 1, "vector loads"),
            ("r1 = r2; r3 = r4; r5 = r6", 0.75, "slots"),
        ]:
            with self.subTest(packet):
                found = loop(packet, "nop")
                self.assertEqual((found.packets, found.floor, found.bound), (2, floor, bound))

    def test_an_inner_loop_counts_for_each_of_its_trips(self) -> None:
        nested = (
            "loop1(1f, r0)\n1: loop0(2f, {trips})\n2: r1 = r2\n{{ r3 = r4 }}:endloop0\n{{ r5 = r6 }}:endloop1"
        )
        self.assertEqual(cost(nested.format(trips="#5")).packets, 1 + 5 * 2 + 1)
        with self.assertRaisesRegex(ValueError, "unknown length"):
            cost(nested.format(trips="r7"))

    def test_a_loop_with_a_call_is_refused(self) -> None:
        with self.assertRaisesRegex(ValueError, "a call"):
            loop("callr r1", "r1 = r2")
