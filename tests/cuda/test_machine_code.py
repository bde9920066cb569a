"""What nvcc made of the kernels, read back from the finished library with cuobjdump."""

import re
import subprocess
from typing import NamedTuple

import pytest

pytestmark = pytest.mark.slow

ARCHITECTURES = [75, 80, 90, 100, 120]
VARIANTS = 32


class Kernel(NamedTuple):
    name: str
    staged: bool
    unit: int
    opcodes: list[str]

    def positions(self, pattern):
        return [i for i, opcode in enumerate(self.opcodes) if re.fullmatch(pattern, opcode)]


def cuobjdump(build, *options):
    command = ["cuobjdump", *options, build / "libsplitv_ops.so"]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def parse(listing):
    name, _, code = listing.partition("\n")
    path, unit = re.search(r"PathE([01])E(h|t|j|5uint2|5uint4)", name).groups()
    unit_bytes = {"h": 1, "t": 2, "j": 4, "5uint2": 8, "5uint4": 16}[unit]
    opcodes = re.findall(r"/\*[0-9a-f]{4,}\*/ +(?:@\S+ +)?([A-Z][\w.]*)", code)
    return Kernel(name, path == "1", unit_bytes, opcodes)


@pytest.fixture(scope="module", params=ARCHITECTURES)
def architecture(request):
    return request.param


@pytest.fixture(scope="module")
def kernels(build, architecture):
    listings = cuobjdump(build, "-sass", "-arch", f"sm_{architecture}").split("Function : ")[1:]
    assert len(listings) == VARIANTS
    return [parse(listing) for listing in listings]


def test_each_vector_is_one_16_byte_store(kernels):
    for kernel in kernels:
        stores = kernel.positions(r"STG\.E\.128(\.SYS)?")
        assert len(stores) >= (1 if kernel.staged else 2), kernel.name
        # Any other store is in the loop for ragged ends, of which each vector has one.
        others = set(kernel.positions(r"STG?\..*")) - set(stores)
        assert len(others) <= (0 if kernel.unit == 16 else len(stores)), kernel.name


def test_nothing_spills_and_the_table_is_not_copied(build, architecture, kernels):
    usage = cuobjdump(build, "-res-usage", "-arch", f"sm_{architecture}")
    assert re.findall(r"STACK:(\d+) .*LOCAL:(\d+)", usage) == [("0", "0")] * VARIANTS
    for kernel in kernels:
        assert not kernel.positions(r"(LDL|STL|LD)(\..*)?"), kernel.name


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


def test_there_is_ptx_for_later_cards(build):
    assert f"sm_{ARCHITECTURES[-1]}.ptx" in cuobjdump(build, "--list-ptx")
