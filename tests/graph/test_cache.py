import os
import shutil
import subprocess
import sys
from pathlib import Path

import onnx
import pytest

import foveate
from foveate import cache
from foveate.demo.bundled import bundled_model
from foveate.graph.cached import cached_plan
from foveate.loading import read_plan
from support.compare import assert_same


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("FOVEATE_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache" / "plans"


def variant(path, note):
    model = onnx.load(bundled_model())
    model.doc_string = note
    onnx.save(model, path)
    return path


def test_a_warm_start_imports_only_what_it_uses(folder):
    program = "import foveate, sys; foveate.load(sys.argv[1], device='cpu').warmup((90, 160)); print(*sys.modules)"
    command = [sys.executable, "-c", program, bundled_model()]
    cold, warm = (set(subprocess.check_output(command, text=True).split()) for _ in range(2))
    assert "onnx" in cold
    assert not warm & {"onnx", "torch", "av", "PIL", "click"}


def test_a_cached_plan_equals_a_fresh_one(folder):
    fresh, cached = (cached_plan(bundled_model().read_bytes()) for _ in range(2))
    assert cached == fresh
    assert (len(list(folder.iterdir())), folder.stat().st_mode & 0o077) == (1, 0)


@pytest.mark.parametrize("damage", [lambda data: data[:5000], lambda data: data[:900_000] + b"xxxx" + data[900_004:]])
def test_a_damaged_entry_is_rebuilt(folder, bundled, belt, damage, caplog):
    foveate.load(bundled_model())
    plan, tuned_trunk = folder.iterdir()
    for entry in (plan, tuned_trunk):
        entry.write_bytes(damage(entry.read_bytes()))
    assert_same(foveate.load(bundled_model())(belt), bundled(belt))
    foveate.load(bundled_model())
    assert caplog.text.count("damaged cache entry") == 2


def test_a_file_that_changes_under_the_same_name_gets_a_new_entry(folder, tmp_path):
    for note in "ab":
        read_plan(variant(tmp_path / "model.onnx", note))
    assert len(list(folder.iterdir())) == 2


def test_the_entry_used_longest_ago_is_dropped(folder, tmp_path, monkeypatch):
    first, second, third = (variant(tmp_path / f"{note}.onnx", note) for note in "abc")
    read_plan(first)
    [kept] = folder.iterdir()
    monkeypatch.setattr(cache, "MAX_BYTES", 2.5 * kept.stat().st_size)
    read_plan(second)
    [dropped] = set(folder.iterdir()) - {kept}
    os.utime(kept, (1, 1))
    os.utime(dropped, (2, 2))
    read_plan(first)
    read_plan(third)
    assert (kept.exists(), dropped.exists(), len(list(folder.iterdir()))) == (True, False, 2)


def test_a_folder_that_others_can_write_is_not_used(folder):
    folder.mkdir(parents=True)
    folder.chmod(0o777)
    foveate.load(bundled_model())
    assert not list(folder.iterdir())


def test_without_a_cache_the_model_still_runs(folder, bundled, belt):
    folder.parent.write_text("a file, so no folder can be made here")
    assert_same(foveate.load(bundled_model())(belt), bundled(belt))


def test_a_change_to_any_code_that_makes_a_plan_gives_a_new_entry(folder, tmp_path, monkeypatch):
    """What makes a plan is taken from what Python imports for it."""
    program = (
        "import sys, types; sys.modules['foveate'] = package = types.ModuleType('foveate');"
        "package.__path__ = [sys.argv[1]];"
        "import foveate.graph.specialise, foveate.graph.tune, foveate.graph.for_gpu, foveate.backends.onnxruntime;"
        "print(*(it.__file__ for name, it in sys.modules.items() if name.startswith('foveate.')), sep='\\n')"
    )
    copy = shutil.copytree(Path(cache.__file__).parent, tmp_path / "foveate", ignore=shutil.ignore_patterns("demo"))
    used = subprocess.check_output([sys.executable, "-c", program, copy], text=True).splitlines()
    assert {str(copy / name) for name in ("spec.py", "heads/raw.py", "ops/decoding.py")} <= set(used)
    monkeypatch.setattr(cache, "__file__", str(copy / "cache.py"))
    hashes = {cache.code_hash.__wrapped__()}
    for source in used:
        with Path(source).open("a") as file:
            file.write("# upgraded\n")
        hashes.add(cache.code_hash.__wrapped__())
    assert len(hashes) == 1 + len(used)

    for version in (b"old", b"new"):
        monkeypatch.setattr("foveate.graph.cached.code_hash", lambda version=version: version)
        read_plan(bundled_model())
    assert len(list(folder.iterdir())) == 2
