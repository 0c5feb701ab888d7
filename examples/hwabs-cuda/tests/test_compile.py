"""Every kernel through Triton's compiler and NVIDIA's assembler for sm_90, which needs no card.

The interpreter accepts much that the compiler does not, and says nothing of the machine code.
"""

import pkgutil
import re
import subprocess
from types import SimpleNamespace

import pytest
import torch
import triton
from triton.backends.compiler import GPUTarget

import hwabs
from hwabs.cli.options import argument_specs
from hwabs_cuda.plugin import hwabs_kernels

LARGE = {
    "layer_norm": "65536x768 768 768",
    "norm_ce": "16384x4096 4096 4096",
    "normalize": "65536x768 65536 65536 768 768",
    "segsum": "4096x256",
    "sparse_embedding": "1000000x64 65536x30",
    "pooling": "16384x100x64",
    "embedding_pooling": "1000000x128 65536x100",
}


@pytest.fixture(autouse=True)
def offline_driver(monkeypatch):
    driver = SimpleNamespace(
        get_current_target=lambda: GPUTarget("cuda", 90, 32),
        get_current_device=lambda: "offline",  # the key of Triton's cache, so no card's is touched
        get_current_stream=lambda device: 0,
    )
    monkeypatch.setattr(triton.runtime.driver, "_active", driver)


def compile_call(op_name, sizes, dtype, **attributes):
    """What `prepare` would launch on a card of 132 multiprocessors."""

    def launcher(kernel, programs, **arguments):
        assert 0 < programs < 2**31
        return lambda *dtypes: kernel.warmup(*dtypes, grid=(programs,), **arguments)

    op, specs = hwabs.get_op(op_name), argument_specs(op_name, sizes.split(), dtype)
    parameters = op.signature.parameters.values()
    attributes = {p.name: p.default for p in parameters if p.kind == p.KEYWORD_ONLY} | attributes
    outputs = op.outputs(*specs, **attributes)
    operands = [*specs, *(outputs if isinstance(outputs, tuple) else [outputs])]
    prepare = next(kernel.prepare for kernel in hwabs_kernels() if kernel.op == op_name)
    card = SimpleNamespace(tiles=132, device=SimpleNamespace(launcher=launcher))
    launch = pkgutil.resolve_name(prepare)(card, *specs, **attributes)
    return launch(*[getattr(torch, spec.dtype.name) for spec in operands])


def disassemble(compiled, folder):
    (folder / "kernel.cubin").write_bytes(compiled.asm["cubin"])
    command = [triton.knobs.nvidia.cuobjdump.path, "-sass", folder / "kernel.cubin"]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
@pytest.mark.parametrize("op", LARGE)
def test_large_calls_move_sixteen_bytes_at_a_time_and_spill_nothing(op, dtype, tmp_path):
    code = disassemble(compile_call(op, LARGE[op], dtype), tmp_path)
    # The pooling ops write little, and segsum reads little.
    assert "pooling" in op or "STG.E.128" in code
    assert op == "segsum" or "LDG.E.128" in code
    assert not re.search(r"\b(STL|LDL)\b", code)


@pytest.mark.parametrize(
    ("op", "sizes", "attributes"),
    [
        ("layer_norm", "1x1 1 1", {"eps": 0.0}),
        ("layer_norm", "3x100001 100001:float32 100001:float32", {}),
        ("norm_ce", "5000000000x3 3 3", {}),
        ("normalize", "1x1 1 1 1 1", {}),
        ("segsum", "1x1", {}),
        ("segsum", "1x70001", {}),
        ("segsum", "100000x3", {}),
        ("sparse_embedding", "1x1 1:uint8", {}),
        ("sparse_embedding", "0x1000 3:uint64", {}),
        ("pooling", "1x1x1 1x1:bool", {"mode": "sum"}),
        ("pooling", "2x0x5 2x0:int8", {"min_id": 300}),
        ("embedding_pooling", "1x1 1x1:uint64", {"min_id": 2**63 - 1}),
        ("embedding_pooling", "3000000000x3 4x5000:int32", {"min_id": -(2**40)}),
    ],
)
def test_odd_calls_compile(op, sizes, attributes):
    """Triton turns an argument of 1 into a constant, and types the others by their size."""
    assert compile_call(op, sizes, "float16", **attributes).asm["cubin"]
