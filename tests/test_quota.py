"""The threads that a container's or a service's CPU quota leaves, on file systems laid out as Linux lays them out."""

import math

import pytest

from foveate.backends import cores
from foveate.backends.quota import cpu_quota

V2 = "30 24 0:26 {top} {root}/unified rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate"
V1 = "35 25 0:31 {top} {root}/cpu,cpuacct rw,nosuid shared:15 - cgroup cgroup rw,cpu,cpuacct"
OTHERS = ["1 0 8:1 / / rw - ext4 /dev/sda1 rw", "36 25 0:32 / {root}/cpuset rw - cgroup cgroup rw,cpuset"]
SERVICE = "system.slice/foveate.service"


def process(root, groups, mounts, files, top="/"):
    (root / "cgroup").write_text("".join(f"{line}\n" for line in groups))
    escaped = str(root).replace(" ", r"\040")
    (root / "mountinfo").write_text("".join(f"{line}\n".format(root=escaped, top=top) for line in [*OTHERS, *mounts]))
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(f"{text}\n")
    return root


def version_1(group, quota):
    return {f"cpu,cpuacct/{group}/cpu.cfs_quota_us": quota, f"cpu,cpuacct/{group}/cpu.cfs_period_us": 100000}


@pytest.mark.parametrize(
    ("quotas", "expected"),
    [
        ({SERVICE: 150000}, 1.5),
        ({SERVICE: None, "system.slice": 200000}, 2),
        ({SERVICE: 400000, "system.slice": 50000}, 0.5),
        ({SERVICE: 100000, "system.slice": 300000, ".": 800000}, 1),
        ({SERVICE: None, ".": 300000}, 3),
        ({SERVICE: None, "system.slice/other.service": 100000, f"{SERVICE}/below": 100000}, math.inf),
    ],
)
@pytest.mark.parametrize("version", [1, 2])
def test_the_tightest_of_the_groups_that_hold_the_process_counts(tmp_path, version, quotas, expected):
    if version == 2:
        files = {f"unified/{group}/cpu.max": f"{quota or 'max'} 100000" for group, quota in quotas.items()}
        folder = process(tmp_path, [f"0::/{SERVICE}"], [V2], files)
    else:  # as on a hybrid host, where version 2 is mounted too and has no controllers
        files = {name: text for group, quota in quotas.items() for name, text in version_1(group, quota or -1).items()}
        folder = process(tmp_path, ["5:cpuset:/", f"4:cpu,cpuacct:/{SERVICE}", f"0::/{SERVICE}"], [V1, V2], files)
    assert cpu_quota(folder) == expected


def test_a_container_with_a_namespace_sees_its_group_as_the_root(tmp_path):
    assert cpu_quota(process(tmp_path, ["0::/"], [V2], {"unified/cpu.max": "50000 20000"})) == 2.5


@pytest.mark.parametrize(("inside", "expected"), [("", 4), (f"/{SERVICE}", 2)])
def test_a_container_without_a_namespace_has_its_group_mounted(tmp_path, inside, expected):
    (root := tmp_path / "with space").mkdir()
    groups = [rf"4:cpu,cpuacct:/machine.slice/box\x2d1.scope{inside}"]
    files = version_1(".", 400000) | version_1(SERVICE, 200000)
    assert cpu_quota(process(root, groups, [V1], files, top=r"/machine.slice/box\134x2d1.scope")) == expected


def test_without_control_groups_there_is_no_quota(tmp_path):
    assert cpu_quota(tmp_path) == math.inf
    assert cpu_quota(process(tmp_path, ["0::/"], [], {})) == math.inf


@pytest.mark.parametrize(("quota", "threads"), [(0.2, 1), (1, 1), (1.5, 2), (100, 64), (math.inf, 64)])
def test_f29_threads_follow_the_quota(monkeypatch, quota, threads):
    monkeypatch.setattr("os.sched_getaffinity", lambda pid: range(64), raising=False)
    monkeypatch.setattr(cores, "cpu_quota", lambda: quota)
    assert cores.usable_cores() == threads
