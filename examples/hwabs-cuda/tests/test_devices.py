"""Arrays and where they live, on the interpreter and on a card alike."""

import json

import numpy as np
import pytest
import torch
from click.testing import CliRunner
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.testing._internal.two_tensor import TwoTensor

import hwabs
from hwabs.cli import main
from hwabs.torch import offload
from hwabs_cuda.devices import InterpreterArray

X = np.random.default_rng(0).standard_normal((6, 40), np.float32)


def normalised(x):
    return pytest.approx(hwabs.layer_norm(x, target="reference"), abs=1e-5)


def put(target, array):
    placed = target.device.allocate(hwabs.ArraySpec.of(array))
    target.device.copy_in(placed, array)
    return placed


def get(target, placed):
    return target.device.tensor_of(placed).cpu().numpy()


def test_device_arrays_select_their_target_and_the_result_stays_there(target):
    with hwabs.profile() as calls:
        y = hwabs.layer_norm(put(target, X))
    assert calls[0].target == target
    assert get(target, y) == normalised(X)


def test_host_tensors_are_not_claimed():
    with hwabs.profile() as calls:
        hwabs.layer_norm(torch.from_numpy(X))
    assert calls[0].target.name == "cpu"


def test_host_arrays_of_any_layout_go_there_and_back(target):
    x = X[::-1, ::2]
    x.flags.writeable = False
    assert hwabs.layer_norm(x, target=target) == normalised(x)


def test_a_strided_device_array_is_read_and_written_in_place(target):
    whole = put(target, X)
    view = whole[:, ::2]
    assert hwabs.layer_norm(view, out=view) is view
    assert get(target, whole)[:, ::2] == normalised(X[:, ::2])
    assert np.array_equal(get(target, whole)[:, 1::2], X[:, 1::2])


def test_a_host_target_refuses_device_arrays(target):
    with pytest.raises(hwabs.HwabsError, match="device"):
        hwabs.layer_norm(put(target, X), target="cpu")


def test_offload(target):
    with torch.no_grad(), hwabs.profile() as calls, offload(target, strict=True):
        y = torch.nn.LayerNorm(40)(torch.from_numpy(X))
    assert [call.target for call in calls] == [target]
    assert y.numpy() == normalised(X)


def test_bench_says_whose_time_it_is(target):
    words = f"bench layer_norm 4x64 --target {target.name} --seconds 0 --json"
    entry = json.loads(CliRunner().invoke(main, words.split()).stdout)[-1]
    assert entry["timed"] == {"cuda": "device", "cuda_interpreter": "simulator"}[target.name]


@pytest.mark.gpu
def test_work_is_queued_on_the_callers_stream():
    x, source = torch.zeros(X.shape, device="cuda"), torch.from_numpy(X).cuda()
    hwabs.layer_norm(x)  # compiling would outlast the delay below
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(10**8)  # a kernel on another stream would still find zeros
        x.copy_(source)
        assert hwabs.layer_norm(x).cpu().numpy() == normalised(X)


def resized(tensor, nbytes):
    tensor.untyped_storage().resize_(nbytes)
    return tensor


@pytest.mark.parametrize(
    ("words", "spoil"),
    [
        ("freed", lambda t: resized(t, 0)),
        ("bytes that it needs", lambda t: resized(t, 8)),
        ("negated", lambda t: torch.complex(t, t).conj().imag),
        ("no memory", lambda t: torch._efficientzerotensor(t.shape, device=t.device)),
        ("sparse", lambda t: t.to_sparse()),
        ("TwoTensor", lambda t: TwoTensor(t, t)),
        ("FakeTensor", lambda t: FakeTensorMode().from_tensor(t)),
        ("bits16", lambda t: t.half().view(torch.bits16)),
    ],
)
def test_a_device_array_that_cannot_be_read_is_refused(target, words, spoil):
    good = put(target, X)
    bad = spoil(target.device.tensor_of(put(target, X)))
    bad = InterpreterArray(bad) if isinstance(good, InterpreterArray) else bad
    for x, out in ((bad, None), (good, bad)):
        with pytest.raises(hwabs.ArgumentError, match=words):
            hwabs.layer_norm(x, out=out)


def test_host_tensors_on_their_way_to_the_device(target):
    x = torch.tensor(X)
    y = torch.func.functionalize(lambda a: hwabs.layer_norm(a + 1, target=target))(x)
    assert y.numpy() == normalised(X + 1)
    hwabs.layer_norm(x, target=target)
    with pytest.raises(hwabs.ArgumentError, match="freed"):
        hwabs.layer_norm(resized(x, 0), target=target)


@pytest.mark.gpu
def test_functionalize_on_the_card():
    y = torch.func.functionalize(lambda a: hwabs.layer_norm(a + 1))(torch.tensor(X, device="cuda"))
    assert y.cpu().numpy() == normalised(X + 1)
