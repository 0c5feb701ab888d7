"""The processor that code is compiled for: this one, unless NUMBA_CPU_NAME names another."""

import os
from functools import cache
from typing import Any

import llvmlite.binding as llvm

# Elements in a vector, for every dtype and processor; LLVM splits it into the registers there
# are. A sum therefore adds in the same order everywhere.
LANES = 16
LINE_BYTES = 64


@cache
def processor() -> tuple[str, str, str]:
    """LLVM's triple, processor name and feature list."""
    name = os.environ.get("NUMBA_CPU_NAME")
    features = os.environ.get("NUMBA_CPU_FEATURES")
    if features is None:
        features = "" if name else llvm.get_host_cpu_features().flatten()
    return llvm.get_process_triple(), name or llvm.get_host_cpu_name(), features


def is_x86() -> bool:
    return processor()[0].startswith("x86_64")


def is_arm() -> bool:
    return processor()[0].startswith(("aarch64", "arm64"))


def target_machine(name: str | None = None) -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    triple, own_name, features = processor()
    target = llvm.Target.from_triple(triple)
    # The large model, as in Numba: beside huge arrays, code may load gigabytes from its constants.
    relocation = "static" if is_x86() else "default"
    return target.create_target_machine(
        cpu=name or own_name, features=features, reloc=relocation, codemodel="large", jit=True
    )


def optimising_machine() -> Any:
    """What the optimiser tunes for.

    For recent x86 models it unrolls loops of unknown length, which doubles the time to compile a
    kernel and slows its short rows. This old model, given the same features, is spared that.
    """
    return target_machine("nocona" if is_x86() else None)


@cache
def rounds_to(llvm_type: str) -> bool:
    """Whether an instruction rounds float32 to "half" or "bfloat".

    Where none does, LLVM calls a library routine for each element, which may not even exist.
    """
    wide, narrow = f"<{LANES} x float>", f"<{LANES} x {llvm_type}>"
    module = llvm.parse_assembly(
        f"define {narrow} @probe({wide} %x) {{"
        f"  %y = fptrunc {wide} %x to {narrow}  ret {narrow} %y }}"
    )
    return "__trunc" not in target_machine().emit_assembly(module)
