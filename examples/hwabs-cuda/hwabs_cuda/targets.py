"""The targets `cuda` and `cuda_interpreter`."""

from importlib.util import find_spec
from pathlib import Path
from typing import ClassVar, Protocol

import attrs

import hwabs
from hwabs_cuda import driver
from hwabs_cuda.devices import CudaDevice, InterpreterDevice, TorchDevice

_OLDEST_CAPABILITY = (8, 0)  # Triton's own limit, and the first with bfloat16


class TritonTarget(hwabs.Target, Protocol):
    @property
    def device(self) -> TorchDevice: ...


@attrs.frozen(slots=False)  # hwabs notes a variant's base on it, to print `cuda(card=1)`
class CudaTarget:
    """One card. The geometry is properties, so the card is asked only by those who need it."""

    name: str = "cuda"
    card: int = attrs.field(
        default=0, validator=[attrs.validators.instance_of(int), attrs.validators.ge(0)]
    )
    description: ClassVar[str] = "An NVIDIA GPU, through Triton"

    @property
    def tiles(self) -> int:
        return driver.describe(self.card).multiprocessors

    @property
    def workers(self) -> int:
        """The warps that a multiprocessor can hold."""
        card = driver.describe(self.card)
        return card.threads_per_multiprocessor // card.warp_size

    @property
    def ub_size(self) -> int:
        return driver.describe(self.card).shared_bytes

    @property
    def device(self) -> CudaDevice:
        return CudaDevice(self.card)

    def unavailable(self) -> str | None:
        card = driver.describe(self.card)
        if not card.problem and (card.major, card.minor) < _OLDEST_CAPABILITY:
            return f"Triton needs compute capability 8.0, and this is {card.major}.{card.minor}"
        return card.problem or _missing_package() or _torch_without_cuda()


@attrs.frozen(kw_only=True)
class InterpreterTarget(hwabs.TargetSpec):
    """A small imaginary card, so that small inputs already get the tiles that large ones would."""

    name: str = "cuda_interpreter"
    tiles: int = 2
    workers: int = 4
    ub_size: int = 48 << 10
    description: str = "The cuda kernels under Triton's interpreter, on the CPU"
    simulated: bool = True
    device: InterpreterDevice = attrs.field(factory=InterpreterDevice)

    def unavailable(self) -> str | None:
        return _missing_package()


def _missing_package() -> str | None:
    missing = (name for name in ("torch", "triton") if find_spec(name) is None)
    return next((f"{name} is not installed" for name in missing), None)


def _torch_without_cuda() -> str | None:
    """Told from its files, since importing torch takes seconds."""
    spec = find_spec("torch")
    if spec and spec.origin and (Path(spec.origin).parent / "lib/libc10_cuda.so").exists():
        return None
    return "this build of torch has no CUDA support"
