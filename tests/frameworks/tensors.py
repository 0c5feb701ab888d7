"""Tensors whose memory does not hold their values. Each stands for a 3x4 float32 one."""

import warnings

import torch
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.testing._internal.two_tensor import TwoTensor


def with_storage_of(nbytes, skipped_rows=0):
    tensor = torch.ones(3 + skipped_rows, 4)[skipped_rows:]
    tensor.untyped_storage().resize_(nbytes)
    return tensor


def escaped_from(transform):
    kept = []
    transform(lambda a: kept.append(a + 1) or a.sum())(torch.ones(3, 3, 4)[0])
    return kept[0]


def distributed():
    from torch.distributed.tensor import DeviceMesh, DTensor, Shard
    from torch.testing._internal.distributed.fake_pg import FakeStore

    torch.distributed.init_process_group("fake", rank=0, world_size=3, store=FakeStore())
    try:
        return DTensor.from_local(torch.ones(1, 4), DeviceMesh("cpu", [0, 1, 2]), [Shard(0)])
    finally:
        torch.distributed.destroy_process_group()


# With the words that the refusal must have.
_UNREADABLE = {
    "freed": ("freed", lambda: with_storage_of(0)),
    "freed-view": ("freed", lambda: with_storage_of(0, skipped_rows=2)),
    "short": ("44 of the 48 bytes", lambda: with_storage_of(44)),
    "short-view": ("48 of the 80 bytes", lambda: with_storage_of(48, skipped_rows=2)),
    "zero": ("no memory of its own", lambda: torch._efficientzerotensor(4, 4)[1:]),
    "functional": ("no memory of its own", lambda: escaped_from(torch.func.functionalize)),
    "fake": ("FakeTensor", lambda: FakeTensorMode().from_tensor(torch.ones(3, 4))),
    "meta": ("meta", lambda: torch.ones(3, 4, device="meta")),
    "wrapper": ("TwoTensor", lambda: TwoTensor(torch.ones(3, 4), torch.ones(3, 4))),
    "distributed": ("DTensor", distributed),
    "coo": ("sparse_coo", lambda: torch.ones(3, 4).to_sparse()),
    "csr": ("sparse_csr", lambda: torch.ones(3, 4).to_sparse_csr()),
    "mkldnn": ("mkldnn", lambda: torch.ones(3, 4).to_mkldnn()),
    "nested": ("nested", lambda: torch.nested.nested_tensor([torch.ones(3, 4)])),
    "jagged": (
        "nested",
        lambda: torch.nested.nested_tensor([torch.ones(3, 4)], layout=torch.jagged),
    ),
    "quantised": ("qint8", lambda: torch.quantize_per_tensor(torch.ones(3, 4), 1, 0, torch.qint8)),
    "bits": ("bits8", lambda: torch.empty(3, 4, dtype=torch.bits8)),
    "uninitialised": ("not been initialised", lambda: torch.nn.UninitializedBuffer()),
}
UNREADABLE = list(_UNREADABLE)


def unreadable(kind):
    words, make = _UNREADABLE[kind]
    with warnings.catch_warnings(action="ignore"):
        return words, make()


def negated(tensor):
    """The same values, stored with the other sign."""
    return torch.complex(tensor, -tensor).conj().imag
