"""What passes, what does not, and what a failure tells."""

import attrs
import numpy as np
import pytest

import hwabs
from tests.conformance import acme
from tests.conformance.acme import cases, quick
from tests.dispatch import test_devices

pytestmark = pytest.mark.usefixtures("fresh_registry")


def test_a_right_kernel_passes_and_the_rest_is_unsupported():
    acme.register()
    report = quick()
    assert report.ok
    assert report.failures == []
    assert len(cases(report, "passed")) > 15
    assert report.scores["acme"]["segsum"].status == "unsupported"
    assert 0 < report.scores["acme"]["layer_norm"].used < 1


def test_a_seed_fixes_the_values_whichever_cases_run():
    acme.register()
    whole, alone, other = quick(), quick(cases="width-17"), quick(cases="width-17", seed=1)
    used = [
        next(r.used for r in run.results if r.case == "width-17") for run in (whole, alone, other)
    ]
    assert used[0] == used[1] != used[2]
    assert cases(alone, "passed") == ["width-17"]


def test_declines_are_counted_and_the_edge_of_capacity_is_tried():
    def spoil(x, out):
        out[..., 0] += x.shape[-1] == 777

    acme.register(spoil, declines=lambda target, x, *_, **__: x.shape[-1] > 777 and "too wide")
    report = quick(level="standard")
    assert cases(report, "failed") == ["plain-4x32-width-largest-accepted"]
    assert {"width-1025", "plain-4x32-width-first-declined"} <= set(cases(report, "declined"))
    assert "too wide" in str(report)


def test_a_kernel_may_insist_on_whole_vectors():
    acme.register(declines=lambda target, x, *_, **__: x.shape[-1] % 16 and "not whole vectors")
    assert quick().ok


def test_declining_the_ordinary_cases_fails():
    acme.register(declines=lambda target, x, *_, **__: x.shape[-1] > 4 and "too wide")
    (failure,) = quick().failures
    assert failure.message == "the kernel declines ordinary cases, such as plain-4x32: too wide"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ops": ["layer_norm", "segsum"]}, "no case ran: it has no kernel"),
        ({"dtypes": "float16"}, "no case ran: x must be float32, got float16"),
        ({"cases": "width-18"}, "no case ran: none at level quick matches 'width-18'"),
        ({"cases": ["width-17", "wdith-3"]}, "no case 'wdith-3' ran"),
    ],
)
def test_what_was_named_must_run(options, message):
    acme.register()
    assert [failure.message for failure in quick(**options).failures] == [message]


@attrs.frozen
class Unplugged(hwabs.TargetSpec):
    def unavailable(self):
        return "no driver"


def only_acme_and_reference():
    for name in ("xla_cpu", "ipu_sim", "ascend_sim"):
        hwabs.unregister(name)


def test_an_unavailable_target_fails_only_when_named():
    acme.register(target=Unplugged("acme"))
    assert [failure.message for failure in quick().failures] == ["no case ran: no driver"]
    only_acme_and_reference()
    report = quick(None, ops="layer_norm", dtypes="float32")
    assert report.ok
    assert "unavailable: acme: no driver" in str(report)


def test_a_kernel_that_never_gets_a_case_is_pointed_out():
    acme.register(targets="ipu_mk2")
    report = quick("ipu_mk2", cases="layer_norm/float32/width-17", timeout=300)
    (note,) = [result for result in report.results if result.status == "skipped"]
    assert "of plugin 'acme', which another kernel outranks" in note.reason
    assert note.reason in " ".join(str(report).split())


def test_a_target_with_no_kernel_does_not_pass():
    acme.register(targets="ipu_mk2", op="segsum")
    assert [failure.id for failure in quick().failures] == ["acme"]


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"ops": "layernorm"}, hwabs.UnknownNameError, "Did you mean 'layer_norm'"),
        ({"ops": []}, hwabs.ArgumentError, "ops must not be empty"),
        ({"level": "quik"}, hwabs.ArgumentError, "Did you mean 'quick'"),
        ({"dtypes": "int32"}, hwabs.ArgumentError, "a dtype to test must be"),
        ({"seed": -1}, hwabs.ArgumentError, "seed must be an integer, 0 or more"),
        ({"jobs": 0}, hwabs.ArgumentError, "jobs must be an integer, 1 or more"),
        ({"timeout": float("nan")}, hwabs.ArgumentError, "timeout must be a positive"),
    ],
)
def test_bad_arguments(options, error, message):
    with pytest.raises(error, match=message):
        hwabs.conform("reference", **options)


@pytest.mark.parametrize(
    ("name", "pattern", "shape"),
    [
        ("odd_last_column_unwritten", "only the last column", (1, 1)),
        ("tile_3_wrong", "only rows on tile 3, if rows are dealt to the tiles in turn", (4, 1)),
        (
            "rows_left_over_by_tiles",
            "only the rows left over when they are divided among the 4 tiles",
            (5, 1),
        ),
        ("upper_triangle_left_alone", "only above the diagonal", (1, 1, 2)),
        ("one_pass_variance", None, (1, 2)),
    ],
)
def test_a_failure_is_shrunk_and_has_its_pattern(name, pattern, shape):
    hwabs.register("tests.zoo")
    failure = quick(name, dtypes="float32").failures[0]
    assert failure.pattern == pattern
    assert failure.shrunk.arrays["x"].shape == shape
    worst = failure.shrunk.fault.worst
    assert not abs(worst.got - worst.expected) <= worst.allowed


def test_a_variant_keeps_its_fields_in_the_worker():
    vendor = hwabs.get_target("ipu_mk2", stable_algo=False)
    report = hwabs.conform(vendor, cases="layer_norm/float16/2000-to-2003", timeout=300)
    assert report.failures[0].worst[2:4] == pytest.approx((-632.5, -1.3416), abs=1e-3)
    assert "--target ipu_mk2 --set stable_algo=false" in report.failures[0].replay


def test_a_failure_that_needs_earlier_calls_is_replayed_with_them():
    first_eps = {}

    def forgetful(target, x, scale, bias, *, eps, out):
        eps = first_eps.setdefault(x.shape, eps)
        hwabs.layer_norm(x, scale, bias, eps=eps, out=out, target="reference")

    acme.register(run=forgetful)
    failures = hwabs.conform("acme", jobs=1).failures
    failure = next(failure for failure in failures if "earlier calls" in failure.message)
    assert failure.id in [again.id for again in eval(failure.replay).failures]


def test_a_plugin_under_another_name_is_replayed_by_a_call(tmp_path):
    hwabs.register(acme.write(tmp_path, acme.LAST_COLUMN), "acme")
    assert quick().failures[0].replay.startswith("hwabs.conform(")


def test_a_registered_object_is_replayed_by_a_call():
    acme.register(lambda x, out: out.fill(x.shape[-1]) if x.shape[-1] == 17 else None)
    (failure,) = quick(hwabs.get_target("acme", tiles=2)).failures
    assert [again.id for again in eval(failure.replay).failures] == [failure.id]


def test_a_device_is_poisoned_and_guarded_too():
    def run(target, x, scale, bias, *, eps, out):
        test_devices.layer_norm(target, x, scale, bias, eps=eps, out=out)
        if x.shape[-1] == 17:
            past = np.lib.stride_tricks.as_strided(out.memory.ravel(), (out.memory.size + 1,))
            target.device.queue.append(lambda: past[-1:].fill(0))
        if x.shape[-1] == 129:
            target.device.queue.pop()

    acme.register(run=run, target=hwabs.TargetSpec("acme", device=test_devices.FakeDevice()))
    found = {failure.case: failure.kind for failure in quick().failures}
    assert found == {"width-17": "out of bounds", "width-129": "unwritten"}
