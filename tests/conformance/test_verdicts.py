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


@pytest.mark.parametrize(
    ("spoil", "status"), [(None, "passed"), (lambda x, y: y.fill(0), "failed")]
)
def test_an_outranked_kernel_is_tested_too(spoil, status):
    acme.register(spoil, targets="ipu_mk2")
    report = quick("ipu_mk2", cases="layer_norm/float32/width-17", timeout=300)
    assert {r.case: r.status for r in report.results} == {
        "width-17": "passed",
        "width-17@acme": status,
    }
    assert "of plugin 'acme'" in report.results[1].kernel
    for failure in report.failures:
        assert failure.shrunk.arrays["x"].size < 17
        assert [again.id for again in eval(failure.replay).failures] == [failure.id]


def test_a_kernel_that_never_gets_a_case_is_pointed_out():
    acme.register(targets="ipu_mk2", declines=lambda *_, **__: "never")
    report = quick("ipu_mk2", ops="layer_norm", timeout=300)
    (note,) = [result for result in report.results if result.status == "skipped"]
    assert "of plugin 'acme' took no case" in note.reason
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


def test_three_faults_are_three_findings():
    def run(target, x, scale, bias, *, eps, out):
        hwabs.layer_norm(x, scale, bias, eps=eps, out=out, target="reference")
        out[..., 1024:] = 0
        out *= 1.5 if x.ndim > 2 else 1
        out += eps != 1e-5 and x.shape[-1] < 1025

    acme.register(run=run)
    findings = [finding.result for finding in quick(level="standard").findings]
    by_condition = {failure.cause.condition: failure for failure in findings}
    assert by_condition.keys() == {
        "the width of x is 1,025 or more",
        "the rank of x is 3 or more",
        "eps is not its default",
    }
    assert by_condition["the width of x is 1,025 or more"].shrunk.arrays["x"].shape == (1, 1025)
    assert "eps" in by_condition["eps is not its default"].case


def test_wrong_first_rows_are_not_blamed_on_a_tile():
    acme.register(lambda x, out: out.reshape(-1, x.shape[-1])[:3].fill(7))
    assert quick(level="standard").failures[0].pattern in ("only the first 3 rows", None)


def test_a_case_is_found_by_the_end_of_its_name():
    acme.register()
    assert cases(quick(cases="4x32-offset"), "passed") == ["plain-4x32-offset"]


def test_a_traceback_keeps_the_authors_frame():
    def descend(depth):
        return descend(depth - 1) if depth else 1 / 0

    def authors_own(target, x, scale, bias, *, eps, out):
        descend(20)

    acme.register(run=authors_own)
    detail = quick(cases="width-17").failures[0].fault.detail
    assert "in authors_own" in detail
    assert len(detail.splitlines()) < 20


def test_a_kernel_that_raises_unsupported_is_pointed_to_declines():
    def spoil(x, out):
        raise hwabs.UnsupportedError("too wide")

    acme.register(spoil)
    assert "`declines`" in quick(cases="width-17").failures[0].message


def test_only_a_kernel_that_says_so_may_vary_its_order():
    def spoil(x, out, calls=[]):  # noqa: B006
        calls.append(1)
        if len(calls) % 3 == 0 and x.shape[-1] > 8:
            out[...] = np.where(np.isfinite(out) & (out != 0), np.nextafter(out, 0), out)

    acme.register(spoil)
    assert 'relaxed=["unordered"]' in quick().failures[0].message
    hwabs.unregister("acme")
    acme.register(spoil, relaxed=["unordered"])
    report = quick()
    assert report.ok, report
    assert "relaxed: unordered" in report.summary
    assert "acme/layer_norm declares 'unordered'" in str(report)
    assert "unordered" in report.to_html()
    assert "relaxed: unordered" in str(hwabs.explain("layer_norm", np.ones(2, "f"), target="acme"))


def test_an_unordered_kernel_must_still_write_everything():
    acme.register(run=lambda target, *arrays, eps, out: None, relaxed="unordered")
    assert quick(cases="width-17").failures[0].kind == "unwritten"


def test_several_targets_get_a_line_each_and_details_on_request():
    acme.register(declines=lambda target, x, *_, **__: x.shape[-1] == 3 and "three")
    report = quick(["acme", "reference"], dtypes="float32")
    assert len(str(report).splitlines()) < 10
    assert "three" not in str(report)
    assert "three" in report.details()
    assert "embedding_pooling" in report.details()
