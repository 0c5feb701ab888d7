import os

import pytest
import threadpoolctl

import hwabs
from hwabs import _allocation as allocation
from hwabs import simd
from hwabs._system import resources
from tests.simd.samples import run_python

GIB = 1 << 30
V1 = "cgroup cgroup rw,cpu,cpuacct,memory"
V2 = "cgroup2 cgroup2 rw,nsdelegate"


@pytest.fixture
def container(tmp_path, monkeypatch):
    """Lays out the files that Linux shows, on a machine with 64 cores."""
    monkeypatch.setattr(resources, "_PROCESS", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: range(64), raising=False)
    for name in ("HWABS_NUM_THREADS", "OMP_NUM_THREADS"):
        monkeypatch.delenv(name, raising=False)

    def lay_out(version, files, group="/", root="/"):
        mount = tmp_path / "control groups"
        line = f"1:cpu,cpuacct,memory:{group}\n0::/" if version == V1 else f"0::{group}"
        escaped = str(mount).replace(" ", r"\040")
        (tmp_path / "cgroup").write_text(f"2:cpuset:/elsewhere\n{line}\n")
        (tmp_path / "mountinfo").write_text(
            "27 1 8:1 / / rw - ext4 /dev/sda1 rw\n"
            f"36 27 0:32 {root} {escaped} rw,relatime shared:9 - {version}\n"
        )
        for name, text in files.items():
            (mount / name).parent.mkdir(parents=True, exist_ok=True)
            (mount / name).write_text(f"{text}\n")
        resources.usable_memory.cache_clear()

    yield lay_out
    monkeypatch.undo()
    resources.usable_memory.cache_clear()
    simd.set_num_threads(None)


def v1_quota(quota, group="."):
    return {f"{group}/cpu.cfs_quota_us": quota, f"{group}/cpu.cfs_period_us": 100000}


@pytest.mark.parametrize(
    ("version", "files", "group", "root", "cores"),
    [
        (V2, {"cpu.max": "400000 100000"}, "/", "/", 4),
        (V2, {"cpu.max": "250000 100000"}, "/", "/", 3),
        (V2, {"cpu.max": "1000 100000"}, "/", "/", 1),
        (V2, {"cpu.max": "9900000 100000"}, "/", "/", 64),
        (V2, {"cpu.max": "max 100000"}, "/", "/", 64),
        (V2, {"cpu.max": "100000 0"}, "/", "/", 64),
        (V2, {"a/cpu.max": "200000 100000", "a/b/cpu.max": "max 100000"}, "/a/b", "/", 2),
        (V2, {"a/cpu.max": "800000 100000", "a/b/cpu.max": "150000 50000"}, "/a/b", "/", 3),
        (V2, {"other/cpu.max": "100000 100000"}, "/a:b", "/", 64),
        (V2, {"cpu.max": "100000 100000"}, "/../outside", "/", 64),
        (V1, v1_quota(-1), "/", "/", 64),
        (V1, v1_quota(500000), "/docker/abc", "/docker/abc", 5),
        (V1, v1_quota(500000), "/docker/abc", "/docker/other", 64),
        (V1, v1_quota(200000, "pod") | v1_quota(-1, "pod/app"), "/pod/app", "/", 2),
        (V1, v1_quota(900000) | v1_quota(600000, "job"), "/docker/abc/job", "/docker/abc", 6),
    ],
)
def test_cores_follow_the_quota(container, version, files, group, root, cores):
    container(version, files, group, root)
    simd.set_num_threads(None)
    assert simd.usable_cores() == simd.get_num_threads() == cores


@pytest.mark.usefixtures("container")
def test_a_system_without_control_groups_has_its_affinity():
    assert simd.usable_cores() == 64


@pytest.mark.usefixtures("fresh_registry")
def test_the_cpu_target_has_a_tile_for_each_usable_core(container):
    container(V2, {"cpu.max": "300000 100000"})
    assert hwabs.get_target("cpu").tiles == 3


@pytest.mark.parametrize(
    ("text", "threads"),
    [("1", 1), (" 3 ", 3), ("+2", 2), ("4,2", 4), ("2, 4", 2), ("99", 8), ("9" * 5000, 8)]
    + [(bad, 8) for bad in ("", "0", "-1", "two", "1.5", "2,", "2,x", ",2", "2 3", "٢")],
    ids=lambda value: ascii(value)[:10],
)
def test_omp_num_threads_lowers_the_count(container, monkeypatch, text, threads):
    container(V2, {"cpu.max": "800000 100000"})
    monkeypatch.setenv("OMP_NUM_THREADS", text)
    simd.set_num_threads(None)
    assert simd.get_num_threads() == threads
    monkeypatch.setenv("HWABS_NUM_THREADS", "12")
    simd.set_num_threads(None)
    assert simd.get_num_threads() == 12


@pytest.mark.parametrize("imports", ["hwabs, threadpoolctl", "threadpoolctl, hwabs"])
def test_threadpoolctl_finds_the_pool_before_its_first_use(imports):
    code = f"""
import {imports}
with threadpoolctl.threadpool_limits(2):
    from hwabs import simd
    print(simd.get_num_threads())
pools = threadpoolctl.threadpool_info()
print([pool["num_threads"] for pool in pools if pool["user_api"] == "hwabs"])
"""
    assert run_python(code, HWABS_NUM_THREADS=5).split() == ["2", "[5]"]


@pytest.mark.usefixtures("container")
def test_threadpoolctl_may_ask_for_more_than_the_pool_has():
    with threadpoolctl.threadpool_limits(1000, user_api="hwabs"):
        assert simd.get_num_threads() == 256


@pytest.mark.parametrize(
    ("version", "files"),
    [
        (V2, {"a/memory.max": GIB // 2, "a/b/memory.max": "max"}),
        (V2, {"a/memory.max": GIB, "a/b/memory.max": GIB // 2}),
        (V1, {"memory.limit_in_bytes": 2**63 - 4096, "a/b/memory.limit_in_bytes": GIB // 2}),
    ],
)
def test_the_memory_check_follows_the_limit(container, version, files):
    container(version, files, "/a/b")
    allocation.check_fits_machine(hwabs.ArraySpec((GIB // 2,), "uint8"))
    with pytest.raises(hwabs.CapacityError, match=r"needs 1 GiB.* has 512 MiB"):
        allocation.allocator(hwabs.ArraySpec((GIB,), "uint8"))()
