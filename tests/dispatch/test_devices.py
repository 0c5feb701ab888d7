"""Targets that own their memory, on a fake device that NumPy cannot see into."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import hwabs
from tests.tiny import X, plugin

pytestmark = pytest.mark.usefixtures("fresh_registry")


class Buffer:
    def __init__(self, memory):
        self.memory = memory
        self.shape, self.dtype = memory.shape, memory.dtype

    def __getitem__(self, index):
        return Buffer(self.memory[index])

    def reshape(self, shape):
        return Buffer(self.memory.reshape(shape))

    def __array__(self, dtype=None, copy=None):
        raise TypeError("device memory")


class FakeDevice:
    """Work is only queued, so whoever forgets to wait reads stale values."""

    def __init__(self):
        self.queue, self.transfers = [], 0

    def locate(self, array):
        if not isinstance(array, Buffer):
            return None
        return hwabs.Placement(
            hwabs.ArraySpec.of(array), array.memory.ctypes.data, array.memory.strides
        )

    def allocate(self, spec):
        return Buffer(np.zeros(spec.shape, spec.dtype))

    def copy_in(self, destination, source):
        self.transfers += not isinstance(source, Buffer)
        values = source.memory if isinstance(source, Buffer) else source.copy()
        self.queue.append(lambda: np.copyto(destination.memory, values))

    def copy_out(self, destination, source):
        self.wait()
        self.transfers += 1
        destination[...] = source.memory

    def wait(self):
        while self.queue:
            self.queue.pop(0)()


def norm_ce(target, x, scale, bias, *, eps, out):
    inputs, outputs = [a.memory for a in (x, scale, bias)], tuple(a.memory for a in out)
    assert all(array.flags.c_contiguous for array in (*inputs, *outputs))
    assert not any(np.shares_memory(a, b) for a in inputs for b in outputs)
    target.device.queue.append(
        lambda: hwabs.norm_ce(*inputs, eps=eps, out=outputs, target="reference")
    )


def layer_norm(target, x, scale, bias, *, eps, out):
    statistics = [target.device.allocate(hwabs.ArraySpec(x.shape[:-1], x.dtype)) for _ in range(2)]
    norm_ce(target, x, scale, bias, eps=eps, out=(out, *statistics))


def register(*kernels):
    device = FakeDevice()
    hwabs.register(
        plugin(targets=[hwabs.TargetSpec("fake", device=device)], kernels=kernels), "fake"
    )
    return device


@pytest.fixture
def device():
    return register(hwabs.Kernel("norm_ce", norm_ce), hwabs.Kernel("layer_norm", layer_norm))


@pytest.fixture
def expected():
    return hwabs.norm_ce(X, X[1], X[2], target="reference")


def test_host_arrays_go_there_and_back(device, expected):
    out = np.empty((4, 3), ">f4").T
    result = hwabs.norm_ce(X.astype(">f4"), X[1], X[2], target="fake", out=(out, None, None))
    assert result.y is out
    for got, want in zip(result, expected, strict=True):
        assert_array_equal(got, want)


def test_device_arrays_choose_their_target_and_stay_there(device, expected):
    result = hwabs.norm_ce(Buffer(X), Buffer(X[1]), Buffer(X[2]))
    assert (device.transfers, len(device.queue)) == (0, 1)
    device.wait()
    assert_array_equal(result.y.memory, expected.y)
    assert hwabs.explain("norm_ce", Buffer(X)).target.name == "fake"


def test_a_default_of_cpu_leaves_that_choice_open(monkeypatch):
    monkeypatch.setenv("HWABS_TARGET", "cpu")
    register(hwabs.Kernel("layer_norm", layer_norm))
    assert isinstance(hwabs.layer_norm(Buffer(X)), Buffer)


def test_strides_host_operands_and_out_on_an_input(device, expected):
    for x in (Buffer(np.asfortranarray(X)), Buffer(X.copy())):
        assert hwabs.layer_norm(x, X[1], X[2].tolist(), out=x) is x
        device.wait()
        assert_array_equal(x.memory, expected.y)


def test_omitted_arrays_are_sent_once(device):
    for _ in range(3):
        hwabs.layer_norm(Buffer(X))
    assert device.transfers == 2


def test_a_host_target_cannot_reach_them(device):
    with pytest.raises(hwabs.UnsupportedError, match="on another target's device"):
        hwabs.layer_norm(Buffer(X), target="cpu")
    assert isinstance(hwabs.layer_norm(Buffer(X), target=["cpu", "fake"]), Buffer)


def test_a_bad_out_is_refused(device):
    statistic = Buffer(np.empty(3, np.float32))
    with pytest.raises(hwabs.ArgumentError, match="overlap each other"):
        hwabs.norm_ce(Buffer(X), out=(None, statistic, statistic))
    with pytest.raises(hwabs.ArgumentError, match=r"out must have shape \(3, 4\)"):
        hwabs.layer_norm(Buffer(X), out=statistic)


def test_a_profile_waits_for_the_device(device):
    with hwabs.profile() as calls:
        hwabs.layer_norm(Buffer(X))
    assert (calls[-1].target.name, device.queue) == ("fake", [])


def test_offload(device):
    torch = pytest.importorskip("torch")
    x = torch.from_numpy(X)
    with hwabs.torch.offload("fake", strict=True):
        y = torch.nn.functional.layer_norm(x, (4,))
    assert device.transfers > 0
    assert_allclose(y, torch.nn.functional.layer_norm(x, (4,)), atol=1e-6)


def test_bench(device, cli):
    assert "fake" in cli("bench", "layer_norm", "4x8", "--target", "fake").output
    assert device.transfers > 0


def test_conformance_passes_a_right_kernel(device):
    assert hwabs.conform("fake", level="quick").ok


def test_conformance_sees_a_write_past_device_memory():
    def overrun(target, x, scale, bias, *, eps, out):
        layer_norm(target, x, scale, bias, eps=eps, out=out)
        beyond = np.lib.stride_tricks.as_strided(out.memory.ravel(), (out.memory.size + 1,))
        target.device.queue.append(lambda: beyond[-1:].fill(0))

    register(hwabs.Kernel("layer_norm", overrun, dtypes="float32"))
    report = hwabs.conform("fake", level="quick")
    assert "wrote outside out" in str(report.failures[0])
