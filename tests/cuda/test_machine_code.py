"""What nvcc made of the kernels, read back from the finished library with cuobjdump."""

import functools
import re
import subprocess
from typing import NamedTuple

import pytest

pytestmark = pytest.mark.slow

ARCHITECTURES = [75, 80, 90, 100, 120]
VARIANTS = 32
FUSED_VARIANTS = 20


class Kernel(NamedTuple):
    name: str
    registers: int
    stack: int
    opcodes: list[str]

    def positions(self, pattern):
        return [i for i, opcode in enumerate(self.opcodes) if re.fullmatch(pattern, opcode)]

    @property
    def staged(self):
        return "PathE1" in self.name

    @property
    def unit(self):
        unit = re.search(r"PathE[01]E(h|t|j|5uint2|5uint4)", self.name)[1]
        return {"h": 1, "t": 2, "j": 4, "5uint2": 8, "5uint4": 16}[unit]

    @property
    def wide_index(self):
        return "mLj512" in self.name


def cuobjdump(build, *options):
    command = ["cuobjdump", *options, build / "libsplitv_ops.so"]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


@functools.cache
def read_kernels(build, architecture):
    usage = cuobjdump(build, "-res-usage", "-arch", f"sm_{architecture}")
    resources = {
        name: (int(registers), int(stack))
        for name, registers, stack in re.findall(r"(\S+):\s+REG:(\d+) STACK:(\d+) .*LOCAL:0", usage)
    }
    kernels = []
    for listing in cuobjdump(build, "-sass", "-arch", f"sm_{architecture}").split("Function : ")[
        1:
    ]:
        name, _, code = listing.partition("\n")
        opcodes = re.findall(r"/\*[0-9a-f]{4,}\*/ +(?:@\S+ +)?([A-Z][\w.]*)", code)
        kernels.append(Kernel(name, *resources[name], opcodes))
    return kernels


@pytest.fixture(params=ARCHITECTURES)
def architecture(request):
    return request.param


@pytest.fixture
def kernels(build, architecture):
    """SplitV's."""
    found = [kernel for kernel in read_kernels(build, architecture) if "PathE" in kernel.name]
    assert len(found) == VARIANTS
    return found


@pytest.fixture
def fused(build, architecture):
    """SplitGather's by element and unit, and SplitMatMul's by the units of output and input."""
    found = [
        (kernel, *match.groups())
        for kernel in read_kernels(build, architecture)
        if (match := re.search(r"WorkI(f|h|t|Lj[14]E)Lj([14])E", kernel.name))
    ]
    assert len(found) == FUSED_VARIANTS
    return found


def test_each_vector_is_one_16_byte_store(kernels):
    for kernel in kernels:
        stores = kernel.positions(r"STG\.E\.128(\.SYS)?")
        assert len(stores) >= (1 if kernel.staged else 2), kernel.name
        # Any other store is in the loop for ragged ends, of which each vector has one.
        others = set(kernel.positions(r"STG?\..*")) - set(stores)
        assert len(others) <= (0 if kernel.unit == 16 else len(stores)), kernel.name


def test_the_table_is_not_copied_and_only_one_kernel_spills(architecture, kernels):
    for kernel in kernels:
        # The price of 8 resident blocks.
        may_spill = architecture == 90 and kernel.unit == 1 and not kernel.staged
        assert kernel.stack <= (8 if may_spill and not kernel.wide_index else 0), kernel.name
        assert not kernel.positions(r"LD(\..*)?"), kernel.name


@pytest.mark.parametrize("architecture", [80, 90, 100], indirect=True)
def test_eight_blocks_fit_the_registers_of_a_multiprocessor(kernels):
    for kernel in (kernel for kernel in kernels if not kernel.wide_index):
        assert 8 * 256 * kernel.registers <= 65536, kernel.name


# ptxas may trade this order for registers, and does on sm_100 with 8-byte units.
@pytest.mark.parametrize("architecture", [90], indirect=True)
def test_gathering_loads_both_vectors_before_it_stores(kernels):
    for kernel in (kernel for kernel in kernels if not kernel.staged):
        loads = kernel.positions(r"LDG\..*CONSTANT.*")
        first_store = kernel.positions(r"STG?\..*")[0]
        assert sum(load < first_store for load in loads) >= 2 * 16 // kernel.unit, kernel.name


def test_staging_loads_vectors_and_waits_for_them_before_the_barrier(architecture, kernels):
    for kernel in (kernel for kernel in kernels if kernel.staged):
        [barrier] = kernel.positions(r"BAR\.SYNC.*")
        if architecture >= 80:
            [commit] = kernel.positions("LDGDEPBAR")
            [wait] = kernel.positions(r"DEPBAR\.LE")
            assert kernel.positions(r"LDGSTS\..*128")[-1] < commit < wait < barrier, kernel.name
        else:
            assert kernel.positions(r"STS\.128")[-1] < barrier, kernel.name


def test_the_fused_kernels_keep_everything_in_registers(fused):
    for kernel, first, second in fused:
        assert kernel.stack == 0, kernel.name
        assert kernel.registers <= (128 if (first, second) == ("Lj4E", "4") else 64), kernel.name
        assert not kernel.positions(r"(LD|ST|LDS|STS|BAR|ATOM\w*|RED\w*)(\..*)?"), kernel.name


def test_the_fused_kernels_move_whole_vectors(fused):
    for kernel, first, second in fused:
        is_matmul = first.startswith("Lj")
        stores_vectors = first == "Lj4E" if is_matmul else second == "4"
        stores = kernel.positions(r"STG\..*")
        assert stores
        assert kernel.positions(r"STG\..*128.*") == (stores if stores_vectors else []), kernel.name
        # A 16-byte load for each of four rows.
        if second == "4" and (is_matmul or first == "f"):
            assert len(kernel.positions(r"LDG\..*128.*")) >= 4, kernel.name


def test_there_is_ptx_for_later_cards(build):
    assert f"sm_{ARCHITECTURES[-1]}.ptx" in cuobjdump(build, "--list-ptx")
