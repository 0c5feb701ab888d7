"""Device memory as torch tensors. torch is imported by the first call that needs it."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Self

import attrs
import numpy as np
from numpy.typing import NDArray

from hwabs import ArraySpec, Placement
from hwabs.dtypes import name_of

if TYPE_CHECKING:
    from torch import Tensor

Launch = Callable[..., None]


class TorchDevice(ABC):
    """A `hwabs.Device`. Subclasses say where the tensors are, and how a kernel is started."""

    @abstractmethod
    def tensor_of(self, array: object) -> "Tensor | None":
        """The tensor behind an array, or None if it is not on this device."""

    @abstractmethod
    def allocate(self, spec: ArraySpec) -> Any: ...

    @abstractmethod
    def wait(self) -> None: ...

    @abstractmethod
    def launcher(self, kernel: Any, programs: int, **arguments: Any) -> Launch:
        """A function of a Triton kernel's leading arguments, its arrays, that runs it."""

    def locate(self, array: object) -> Placement | None:
        if (tensor := self.tensor_of(array)) is None:
            return None
        from hwabs.torch import placement_of

        return placement_of(tensor)

    def copy_in(self, destination: Any, source: Any) -> None:
        if isinstance(source, np.ndarray):  # torch takes no negative strides or read-only memory
            source = np.require(source, requirements=["C", "A", "W"])
        _copy(self._any_tensor(destination), self._any_tensor(source))

    def copy_out(self, destination: NDArray[Any], source: Any) -> None:
        _copy(self._any_tensor(destination), self._any_tensor(source))

    def _any_tensor(self, array: Any) -> "Tensor":
        import torch

        if (tensor := self.tensor_of(array)) is not None:
            return tensor.detach()
        # As integers first, because torch does not know NumPy's bfloat16.
        bits = torch.from_numpy(array.view(f"i{array.itemsize}"))
        return bits.view(getattr(torch, name_of(array.dtype)))


@attrs.frozen
class CudaDevice(TorchDevice):
    """A card's memory. Copies and kernels are queued on torch's current stream for that card."""

    card: int

    def tensor_of(self, array: object) -> "Tensor | None":
        if "torch" not in sys.modules:  # then there are no tensors
            return None
        import torch

        if isinstance(array, torch.Tensor) and array.is_cuda and array.get_device() == self.card:
            return array
        return None

    def allocate(self, spec: ArraySpec) -> "Tensor":
        return _empty(spec, f"cuda:{self.card}")

    def wait(self) -> None:
        import torch

        torch.cuda.synchronize(self.card)

    def launcher(self, kernel: Any, programs: int, **arguments: Any) -> Launch:
        import torch

        start = kernel[(programs,)]

        def launch(*arrays: Any) -> None:
            with torch.cuda.device(self.card):
                start(*arrays, **arguments)

        return launch


@attrs.frozen(eq=False)
class InterpreterArray:
    """Host memory that the host cannot read, so that a forgotten copy fails as on a card."""

    tensor: "Tensor"

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.tensor.shape)

    @property
    def dtype(self) -> object:
        return self.tensor.dtype

    def __getitem__(self, index: Any) -> Self:
        return type(self)(self.tensor[index])

    def reshape(self, *shape: Any) -> Self:
        return type(self)(self.tensor.reshape(*shape))


@attrs.frozen
class InterpreterDevice(TorchDevice):
    def tensor_of(self, array: object) -> "Tensor | None":
        return array.tensor if isinstance(array, InterpreterArray) else None

    def allocate(self, spec: ArraySpec) -> InterpreterArray:
        return InterpreterArray(_empty(spec, "cpu"))

    def wait(self) -> None:
        """The interpreter queues nothing."""

    def launcher(self, kernel: Any, programs: int, **arguments: Any) -> Launch:
        from hwabs_cuda.interpreter import interpret

        return lambda *arrays: interpret(
            kernel, programs, *map(self.tensor_of, arrays), **arguments
        )


def _copy(destination: "Tensor", source: "Tensor") -> None:
    import torch

    if destination.dtype == source.dtype == torch.bool:  # torch would turn every other byte into 1
        destination, source = destination.view(torch.uint8), source.view(torch.uint8)
    destination.copy_(source)


def _empty(spec: ArraySpec, place: str) -> "Tensor":
    import torch

    return torch.empty(spec.shape, dtype=getattr(torch, name_of(spec.dtype)), device=place)
