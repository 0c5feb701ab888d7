"""Cases past 2^31 elements and 2^23 rows."""

import resource
import time

import numpy as np
import pytest

import hwabs
from tests.conformance import acme

pytestmark = pytest.mark.usefixtures("fresh_registry")


def large(run, op, in_process=False, **options):
    acme.register(run=run, op=op, **options)
    report = hwabs.conform(
        "acme", cases=["*-past-2pow3?", "rows-past-2pow23"], jobs=1, in_process=in_process
    )
    return {result.case: result for result in report.results if result.is_large}


def look_up(offset_type):
    def run(target, table, ids, *, out):
        inside = (ids >= 0) & (ids < len(table))
        starts = (np.where(inside, ids, 0) * table.shape[1]).astype(offset_type)
        rows = table.reshape(-1)[starts[..., None] + np.arange(table.shape[1])]
        out[...] = np.where(inside[..., None], rows, 0)

    return run


@pytest.mark.parametrize(
    ("offset_type", "status"), [("int64", "passed"), ("int32", "failed"), ("uint32", "failed")]
)
def test_an_offset_in_32_bits(offset_type, status):
    assert large(look_up(offset_type), "sparse_embedding")["indices-past-2pow32"].status == status


def test_rows_past_23_bits_left_unwritten():
    def run(target, x, scale, bias, *, eps, out):
        hwabs.layer_norm(x[: 2**23], scale, bias, eps=eps, out=out[: 2**23], target="cpu")

    failure = large(run, "layer_norm")["rows-past-2pow23"]
    assert (failure.kind, failure.worst.at[0]) == ("unwritten", 2**23)
    with pytest.raises(hwabs.ArgumentError, match="no input that could be saved"):
        failure.save("case.npz")


def test_a_stride_in_32_bits():
    def run(target, x, scale, bias, *, eps, out):
        starts = (np.arange(len(x)) * (x.strides[0] // x.itemsize)).astype(np.uint32)
        flat = np.lib.stride_tricks.as_strided(x, (int(starts.max()) + x.shape[1],), (x.itemsize,))
        rows = flat[starts[:, None] + np.arange(x.shape[1])]
        hwabs.layer_norm(rows, scale, bias, eps=eps, out=out, target="cpu")

    assert large(run, "layer_norm", strided="x")["strides-past-2pow32"].status == "failed"


def test_values_past_31_bits_that_are_pooled_from_the_wrong_place():
    def run(target, values, ids, *, mode, min_id, out):
        hwabs.pooling(values, ids, mode=mode, min_id=min_id, out=out, target="cpu")
        out[2**31 // max(values[0].size, 1) :] = 0

    assert large(run, "pooling")["elements-past-2pow31"].status == "failed"


@pytest.mark.parametrize("in_process", [False, True])
def test_a_kernel_that_converts_the_whole_table_is_passed_over(in_process):
    def run(target, table, ids, *, out):
        look_up("int64")(target, table.astype("float64"), ids, out=out)

    result = large(run, "sparse_embedding", in_process=in_process)["indices-past-2pow32"]
    assert result.status == "skipped"


def test_a_slow_kernel_is_passed_over():
    def run(target, x, scale, bias, *, eps, out):
        deadline = time.process_time() + len(x) * 1e-5
        while time.process_time() < deadline:
            pass

    assert "too long" in large(run, "layer_norm")["rows-past-2pow23"].reason


def test_a_machine_without_the_address_space_says_so():
    def run(target, table, ids, *, out):
        import psutil

        room = psutil.Process().memory_info().vms + (2 << 30)
        resource.setrlimit(resource.RLIMIT_AS, (room, resource.RLIM_INFINITY))
        look_up("int64")(target, table, ids, out=out)

    assert "address space" in large(run, "sparse_embedding")["indices-past-2pow32"].reason
