import asyncio
import dataclasses
import multiprocessing
import pickle
import threading
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import attrs
import numpy as np
import pytest

import hwabs
from hwabs._plugins.registry import REGISTRY
from tests.tiny import X, backend, filling, plugin, python, ran

pytestmark = pytest.mark.usefixtures("fresh_registry")


def planner(target, x, scale, bias, *, eps):
    return hwabs.Plan(target, [hwabs.Step("all", x.size)], {"x": x.nbytes}, clock_hz=1e9)


@attrs.frozen
class Absent(hwabs.TargetSpec):
    def unavailable(self):
        return "no driver"


@pytest.fixture
def refusers():
    backend("empty")
    backend("half", filling(1, dtypes=["float16"]))
    backend("picky", filling(2, declines=lambda target, x, *_, eps: f"{x.shape[0]} rows is odd"))
    backend("planned", filling(3, plan=planner))
    hwabs.register(plugin(targets=[Absent("absent")], kernels=[filling(4)]), "absent")
    backend("last", filling(5))
    return ["empty", "half", "picky", hwabs.get_target("planned", ub_size=8), "absent"]


def test_a_list_falls_back_and_explain_says_why(refusers):
    targets = [*refusers, "last", "cpu"]
    assert ran(targets) == 5
    explanation = hwabs.explain("layer_norm", hwabs.ArraySpec.of(X), target=targets)
    assert explanation.target.name == "last"
    assert [verdict["outcome"] for verdict in explanation.to_dict()["verdicts"]] == [
        *("lacks op", "lacks dtype", "declined", "does not fit", "unavailable"),
        *("chosen", "not needed"),
    ]
    assert "3 rows is odd" in str(explanation)


@pytest.mark.parametrize(
    ("position", "error", "message"),
    [
        (0, NotImplementedError, "no layer_norm kernel. Targets that support it: reference, .*cpu"),
        (1, hwabs.UnsupportedError, "x must be float16, got float32"),
        (2, hwabs.UnsupportedError, "3 rows is odd"),
        (3, MemoryError, "needs 48 bytes and 8 are available"),
        (4, hwabs.UnsupportedError, "no driver"),
    ],
)
def test_a_named_target_never_gives_way(refusers, position, error, message):
    with pytest.raises(error, match=message):
        ran(refusers[position])


def test_a_misspelt_name_raises_even_after_a_target_that_would_do():
    with pytest.raises(hwabs.UnknownNameError, match="Did you mean 'ipu_mk2'"):
        ran(["reference", "ipu_mk22"])
    with pytest.raises(LookupError, match="Did you mean 'layer_norm'"):
        hwabs.dispatch("layernorm", X)
    with pytest.raises(hwabs.UnknownNameError), hwabs.use("nowhere"):
        pass


def test_a_kernels_exception_always_raises():
    def fail(*arrays, **others):
        raise hwabs.UnsupportedError("from the kernel")

    backend("acme", hwabs.Kernel("layer_norm", fail))
    with pytest.raises(hwabs.UnsupportedError, match="from the kernel"):
        ran(["acme", "reference"])


def test_a_kernel_may_return_only_its_output():
    backend("copying", hwabs.Kernel("segsum", lambda target, x, out: out + 1))
    backend("ufunc", hwabs.Kernel("segsum", lambda target, x, out: np.add(1, 1, out=out)))
    for out in (None, np.empty((3, 4, 4), np.float32)):
        with pytest.raises(hwabs.PluginError, match=r"plugin 'copying'.*must fill `out`"):
            hwabs.segsum(X, target="copying", out=out)
        assert (hwabs.segsum(X, target="ufunc", out=out) == 2).all()


def test_the_highest_priority_that_accepts_wins():
    def wide_only(target, x, *_, eps):
        return "narrow" if x.shape[-1] < 4 else None

    backend("acme", filling(1), filling(2, priority=5, declines=wide_only))
    assert (ran("acme"), ran("acme", X[:, :2])) == (2, 1)
    assert "its priority is 0, against 5" in str(hwabs.explain("layer_norm", X, target="acme"))


def test_a_tie_names_both():
    backend("acme", filling(1), filling(2, dtypes="float32"))
    assert ran("acme", X.astype(np.float16)) == 1
    with pytest.raises(hwabs.PluginError, match=r"tie between .*fill_1 .* and .*fill_2 "):
        ran("acme")


@pytest.mark.parametrize(("settings", "winner"), [("", 1), ("priority = 1", 2)])
def test_a_guest_fills_gaps_and_displaces_only_by_the_users_choice(settings, winner):
    Path("plugins.toml").write_text(f"[hwabs.plugins.guest]\n{settings}")
    backend("acme", filling(1, dtypes="float32"))
    guest = filling(2, targets=["acme", "reference"], priority=99)
    hwabs.register(plugin(kernels=[guest]), "guest")
    assert (ran("acme"), ran("acme", X.astype(np.float16))) == (winner, 2)
    assert ran("reference") == pytest.approx(-1)


def test_two_guests_tie():
    backend("acme")
    for number in (1, 2):
        hwabs.register(plugin(kernels=[filling(number, targets="acme")]), f"guest{number}")
    with pytest.raises(hwabs.PluginError, match=r"guest2.*guest1.*plugins\.toml"):
        ran("acme")


def test_variants():
    backend("acme", hwabs.Kernel("segsum", lambda target, x, out: out.fill(target.tiles)))
    variant = hwabs.get_target(hwabs.get_target("acme", tiles=7), workers=1)
    assert str(variant) == "acme(tiles=7, workers=1)"
    assert pickle.loads(pickle.dumps(variant)) == variant
    assert [hwabs.segsum(X, target=t).max() for t in (variant, "acme")] == [7, 4]
    for changes, message in [
        ({"tile": 1}, "Did you mean 'tiles'"),
        ({"tiles": 0}, "positive integer"),
        ({"tiles": 1.5}, "positive integer"),
        ({"stable_algo": "false"}, "must be true or false"),
    ]:
        with pytest.raises(hwabs.ArgumentError, match=message):
            hwabs.get_target("ipu_mk2", **changes)


def test_a_target_need_not_be_ours_or_hashable():
    @dataclasses.dataclass
    class Board:
        name: str = "board"
        tiles: int = 1
        workers: int = 1
        ub_size: int = 64

    kernel = hwabs.Kernel("segsum", lambda target, x, out: out.fill(target.tiles))
    hwabs.register(plugin(targets=[Board()], kernels=[kernel]), "boards")
    assert isinstance(Board(), hwabs.Target)
    assert hwabs.segsum(X, target=hwabs.get_target("board", tiles=3)).max() == 3
    with pytest.raises(hwabs.ArgumentError, match="must be a Board"):
        hwabs.segsum(X, target=hwabs.TargetSpec("board"))


def test_a_plain_class_validates_and_labels_its_variants():
    class Board:
        name, workers, ub_size, device, base = "board", 1, 64, 0, 0x1000

        def __init__(self, tiles=1):
            if tiles > 8:
                raise ValueError("8 tiles at most")
            self.tiles = tiles

    hwabs.register(plugin(targets=[Board()], kernels=[filling(1)]), "boards")
    variant = hwabs.get_target(hwabs.get_target("board", tiles=2), device=1)
    assert "board(tiles=2, device=1)" in str(hwabs.explain("layer_norm", X, target=variant))
    assert ran(variant) == 1
    with pytest.raises(hwabs.ArgumentError, match="8 tiles at most"):
        hwabs.get_target("board", tiles=9)


def test_a_guest_does_not_change_what_a_list_becomes():
    hwabs.register(plugin(kernels=[filling(1, targets="ipu_mk2")]), "guest")
    assert hwabs.layer_norm([1, 2], target=["ipu_mk2", "cpu"]).dtype == np.float32


def test_use_is_per_thread_and_per_task():
    for number in range(4):
        backend(f"t{number}", filling(number))
    hwabs.set_default_target("t0")

    async def task(number):
        with hwabs.use(f"t{number}"):
            await asyncio.sleep(0.001)
            return ran()

    async def tasks():
        return await asyncio.gather(*map(task, (1, 2, 3)))

    assert asyncio.run(tasks()) == [1, 2, 3]
    with hwabs.use("t1"), ThreadPoolExecutor(1) as pool:
        assert (ran(), pool.submit(ran).result()) == (1, 0)


def test_a_kernel_that_is_not_thread_safe_is_locked():
    inside, most = [], []

    def count(target, x, out):
        inside.append(1)
        time.sleep(0.002)
        most.append(len(inside))
        inside.pop()

    backend("acme", hwabs.Kernel("segsum", count, thread_safe=False))
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: hwabs.segsum(X[: 1 + n % 3], target="acme"), range(12)))
    assert most == [1] * 12


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_does_not_inherit_a_held_lock():
    entered, leave = threading.Event(), threading.Event()

    def hold(target, x, out):
        if not entered.is_set():
            entered.set()
            leave.wait()

    backend("acme", hwabs.Kernel("segsum", hold, thread_safe=False))
    holder = threading.Thread(target=lambda: hwabs.segsum(X, target="acme"))
    holder.start()
    entered.wait()
    fork = multiprocessing.get_context("fork")
    child = fork.Process(target=lambda: hwabs.segsum(X, target="acme"), daemon=True)
    child.start()
    child.join(60)
    leave.set()
    holder.join()
    assert child.exitcode == 0


def test_prepare_runs_once_for_each_signature():
    prepared = []

    def prepare(target, x):
        prepared.append(x.shape)
        return lambda x, y: y.fill(x.sum())

    backend("acme", hwabs.Kernel("segsum", prepare=prepare))
    sums = [
        hwabs.segsum(np.full(n, v, "f"), target="acme").max() for n, v in [(2, 1), (2, 2), (3, 1)]
    ]
    assert (sums, prepared) == ([2, 4, 3], [(2,), (3,)])


def test_remembered_routes_are_bounded():
    backend("acme", filling(1))
    for width in range(100):
        ran("acme", np.empty((1, 200_000 + width), np.float32))
    assert len(REGISTRY.routes) < 30


def test_profiles_nest_and_hold_plans(refusers):
    with hwabs.profile() as outer:
        ran("last")
        with hwabs.profile() as inner:
            ran(["empty", "planned"])
    ran("last")
    assert [(call.op, call.target.name) for call in outer] == [
        ("layer_norm", "last"),
        ("layer_norm", "planned"),
    ]
    assert (outer[0].plan, inner[0].plan.cycles, len(inner)) == (None, 12, 1)
    assert outer[0].seconds > 0


def test_a_plan_is_made_even_if_it_does_not_fit(refusers):
    assert not hwabs.plan("layer_norm", X, target=refusers).fits
    assert hwabs.plan("layer_norm", X, target=[*refusers, "planned"]).fits
    with pytest.raises(hwabs.UnsupportedError, match=r"no planner .* Targets that do: .*planned"):
        hwabs.plan("layer_norm", X, target="last")


def test_a_guests_cycle_model_does_not_displace_the_owners():
    class Guest:
        @hwabs.hookimpl(tryfirst=True)
        def hwabs_cycles(self, target, instruction):
            return 1 if target.name != "reference" else None

    before = hwabs.cycles("UB_EXP", [(64, 128)], "float32", target="ascend_910b1")
    hwabs.register(Guest(), "aaa")
    assert hwabs.cycles("UB_EXP", [(64, 128)], "float32", target="ascend_910b1") == before > 1
    assert hwabs.cycles("UB_EXP", [(64, 128)], "float32", target="cpu") == 1
    with pytest.raises(hwabs.UnsupportedError, match="with a cycle model: ascend_910b1"):
        hwabs.cycles("UB_EXP", [(1,)], "float32", target="reference")


class Scaled(hwabs.BaseOp):
    name = "scaled"

    def reference(self, x, offset=None, *, by):
        return x * by + (0 if offset is None else offset), -x

    def outputs(self, x, offset, *, by):
        return x, x

    def cases(self, target, dtype, rng):
        return []


def test_a_plugins_op_is_dispatched_as_any_other():
    hwabs.register(plugin(ops=[Scaled()]), "scaling")
    doubled, negated = hwabs.dispatch("scaled", [1, 2], by=2, target="reference")
    assert (doubled.tolist(), negated.tolist()) == ([2, 4], [-1, -2])
    assert hwabs.dispatch("Scaled", offset=X, x=X, by=1, target="reference")[0].max() == 242
    for arrays, attributes, message in [
        ([X], {}, "needs the attribute by"),
        ([], {"by": 1}, "needs the array x"),
        ([X], {"by": 1, "ofset": X}, "Did you mean 'offset'"),
        ([X], {"by": 1, "x": X}, "got x twice"),
        ([X, X, 2], {}, "the rest by keyword"),
    ]:
        with pytest.raises(hwabs.ArgumentError, match=message):
            hwabs.dispatch("scaled", *arrays, **attributes, target="reference")


@pytest.mark.parametrize(
    "values", [(0.0, -0.0), ((1, 0), (True, False)), (((0.0,),), ((-0.0,),)), (1, True), (0j, -0j)]
)
def test_attributes_that_are_equal_but_differ_each_reach_the_kernel(values):
    seen = []

    def prepare(target, x, offset, *, by):
        return lambda *arrays: seen.append(repr(by))

    kernel = hwabs.Kernel("scaled", prepare=prepare, targets="cpu")
    hwabs.register(plugin(ops=[Scaled()], kernels=[kernel]), "scaling")
    for by in values * 2:
        hwabs.dispatch("scaled", X, by=by)
    assert seen == list(map(repr, values * 2))
    assert len(REGISTRY.routes) == 3  # one for each value, and the count of their bytes


def test_routes_count_the_memory_of_their_plans():
    target = hwabs.get_target("ipu_mk2", tiles=94208)
    hwabs.layer_norm(np.ones((1, 8), "float32"), target=target)
    tracemalloc.start()
    for rows in range(2, 22):
        hwabs.layer_norm(np.ones((rows, 8), "float32"), target=target)
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held < 40 << 20


def test_prepare_can_have_the_plan():
    def plan(target, x):
        return hwabs.Plan(target, [], {}, clock_hz=1, schedule=x.size)

    def prepare(target, x, *, plan):
        return lambda x, y: y.fill(plan.schedule)

    backend("acme", hwabs.Kernel("segsum", prepare=prepare, plan=plan))
    assert hwabs.segsum(X, target="acme").max() == X.size


def test_a_profile_says_why_a_call_fell_back():
    with hwabs.profile() as calls:
        hwabs.segsum(X, target=["ipu_mk2", "reference"])
        hwabs.segsum(X, target=["reference", "ipu_mk2"])
    assert calls[0].reason.startswith("ipu_mk2: ")
    assert calls[1].reason is None
    assert "Fell back" in str(calls)
    assert "Left to torch" not in str(calls)


def test_explain_says_where_the_target_was_set(monkeypatch):
    monkeypatch.setenv("HWABS_TARGET", "reference")
    origins = [hwabs.explain("segsum", X, target="cpu").origin, hwabs.explain("segsum", X).origin]
    hwabs.set_default_target("cpu")
    origins.append(hwabs.explain("segsum", X).to_dict()["origin"])
    with hwabs.use("cpu"):
        assert str(hwabs.explain("segsum", X)).endswith("The target comes from hwabs.use.")
    assert origins == ["the target argument", "HWABS_TARGET", "hwabs.set_default_target"]


def test_an_interrupt_never_leaves_use_in_force():
    code = """
        import random, signal, hwabs
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        hwabs.get_target(), hwabs.use, random.seed(0)
        leaks = 0
        for _ in range(300):
            try:
                signal.setitimer(signal.ITIMER_REAL, random.uniform(1e-5, 2e-4))
                while True:
                    with hwabs.use("reference"):
                        pass
            except KeyboardInterrupt:
                pass
            leaks += hwabs.get_target().name != "cpu"
        print(leaks)
    """
    assert python(code) == "0"
