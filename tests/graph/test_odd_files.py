"""Files that must be refused with a reason, or run whole."""

import json

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import foveate
from foveate.cache import Entry
from foveate.demo.bundled import bundled_model
from foveate.graph.specialise import specialise
from foveate.loading import read_plan
from fuzz.targets import small_classifier
from support.compare import assert_same


def edited(tmp_path, edit):
    model = onnx.load(bundled_model())
    edit(model)
    onnx.save(model, tmp_path / "edited.onnx")
    return tmp_path / "edited.onnx"


def with_spec(**changes):
    def edit(model):
        [entry] = model.metadata_props
        entry.value = json.dumps({**json.loads(entry.value), **changes})

    return edit


def with_metadata(**entries):
    return lambda model: helper.set_model_props(model, entries)


def with_nan(model):
    first = next(node for node in model.graph.node if node.op_type == "Conv")
    [weights] = [tensor for tensor in model.graph.initializer if tensor.name == first.input[1]]
    weights.CopyFrom(numpy_helper.from_array(np.full(weights.dims, np.nan, np.float32), weights.name))


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (b"", "not an ONNX file"),
        (b"version https://git-lfs.github.com/spec/v1\n", "not an ONNX file"),
        (bundled_model().read_bytes()[:100_000], "cut short"),
        (b"PK\x03\x04rest", "Export it first"),
    ],
    ids=["empty", "text", "truncated", "checkpoint"],
)
def test_other_files_are_refused(tmp_path, content, reason):
    (tmp_path / "model.onnx").write_bytes(content)
    with pytest.raises(foveate.ModelError, match=f"model.onnx.*{reason}"):
        foveate.load(tmp_path / "model.onnx")


def test_a_missing_file_and_a_folder_are_refused(tmp_path):
    for path, reason in ((tmp_path / "absent.onnx", "No such file"), (tmp_path, "Is a directory")):
        with pytest.raises(foveate.ModelError, match=reason):
            foveate.load(path)


@pytest.mark.parametrize(
    ("edit", "reason"),
    [
        (with_spec(version=99), "Upgrade foveate"),
        (with_spec(names=["only one"]), r"1 classes.*shapes \[\(1, 23, "),
        (with_spec(task="pose"), "task must be one of"),
        (with_spec(imgsz=[100_000, 100_000]), "at most 8192"),
        (with_metadata(foveate="{"), "spec is damaged"),
        (with_metadata(), r"no metadata.*\(1, 23, "),
        (with_metadata(names="['a', 'b']", stride="32"), "fit no layout"),
        (with_metadata(names="__import__('os').getcwd()"), "not a Python literal"),
    ],
)
def test_metadata_that_does_not_fit_is_refused(tmp_path, edit, reason):
    with pytest.raises(foveate.ModelError, match=reason):
        foveate.load(edited(tmp_path, edit))


def test_weights_in_other_files_are_refused(tmp_path):
    onnx.save(onnx.load(bundled_model()), tmp_path / "split.onnx", save_as_external_data=True)
    with pytest.raises(foveate.ModelError, match="Save it as one file"):
        foveate.load(tmp_path / "split.onnx")


def in_a_branch(model, tensor):
    branch = helper.make_graph([], "branch", [], [], [tensor])
    model.graph.node.append(helper.make_node("If", ["go"], ["chosen"], then_branch=branch, else_branch=branch))


@pytest.mark.parametrize(
    "place",
    [
        lambda model, tensor: model.graph.initializer.append(tensor),
        lambda model, tensor: model.graph.node.append(helper.make_node("Constant", [], ["read"], value=tensor)),
        lambda model, tensor: model.graph.sparse_initializer.add(values=tensor),
        lambda model, tensor: model.functions.add(attribute_proto=[helper.make_attribute("default", tensor)]),
        lambda model, tensor: model.training_info.add().algorithm.initializer.append(tensor),
        in_a_branch,
    ],
)
@pytest.mark.parametrize("marked", [onnx.TensorProto.EXTERNAL, onnx.TensorProto.DEFAULT])
def test_no_tensor_anywhere_may_name_another_file(tmp_path, monkeypatch, place, marked):
    monkeypatch.chdir(tmp_path)
    np.ones(1, np.float32).tofile("canary")
    tensor = onnx.TensorProto(name="outside", dims=[1], data_type=onnx.TensorProto.FLOAT, data_location=marked)
    tensor.external_data.add(key="location", value="canary")
    place(model := small_classifier(), tensor)
    with pytest.raises(foveate.ModelError, match="in other files"):
        specialise(model.SerializeToString())


def test_an_operator_from_another_library_is_refused():
    model = small_classifier()
    model.graph.node[1].domain = "ai.onnx.contrib"
    model.opset_import.append(helper.make_opsetid("ai.onnx.contrib", 1))
    with pytest.raises(foveate.ModelError, match="can't run it"):
        specialise(model.SerializeToString())


def test_a_file_that_is_cut_or_changed_anywhere_loads_or_says_why():
    whole, refused = small_classifier().SerializeToString(), 0
    for at in range(len(whole)):
        for content in (whole[:at], *(whole[:at] + bytes([whole[at] ^ bit]) + whole[at + 1 :] for bit in (1, 128))):
            try:
                specialise(content)
            except foveate.ModelError:
                refused += 1
    assert refused > 2 * len(whole)


def test_a_cache_entry_that_is_changed_anywhere_is_whole_or_absent(tmp_path, monkeypatch):
    monkeypatch.setenv("FOVEATE_CACHE", str(tmp_path))
    (entry := Entry("plans", "a model")).write(members := {"first": b"1", "second": b"2"})
    [path] = tmp_path.glob("plans/*.zip")
    whole = path.read_bytes()
    assert entry.read() == members
    for at in range(len(whole)):
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 128]) + whole[at + 1 :])
        assert entry.read() in (members, None)


def test_nan_is_an_error_and_not_an_empty_scene(tmp_path, belt):
    with pytest.raises(foveate.ModelError, match="NaN"):
        foveate.load(edited(tmp_path, with_nan))(belt)


def test_heads_are_found_whatever_the_nodes_are_called(tmp_path, bundled, belt):
    def scramble(model):
        names = {"": ""}
        for node in model.graph.node:
            node.name = ""
            for wires in (node.input, node.output):
                wires[:] = [names.setdefault(name, str(len(names))) for name in wires]
        for value in (*model.graph.input, *model.graph.output, *model.graph.initializer):
            value.name = names[value.name]

    path = edited(tmp_path, scramble)
    assert read_plan(path).branches == read_plan(bundled_model()).branches
    assert_same(foveate.load(path)(belt), bundled(belt), px=1e-3, score=1e-6, iou=0.999)


def test_an_unknown_tail_runs_whole_and_is_obeyed(tmp_path, bundled, belt):
    def lower_the_scores(model):
        factors = np.array([1] * 4 + [0.9] * 3 + [1] * 16, np.float32)[:, None]
        model.graph.initializer.append(numpy_helper.from_array(factors, "factors"))
        model.graph.node.append(helper.make_node("Mul", ["output0", "factors"], ["lowered"]))
        model.graph.output[0].name = "lowered"

    path, expected = edited(tmp_path, lower_the_scores), bundled(belt, conf=0.5)
    expected.scores *= 0.9
    assert "a way that foveate doesn't know" in read_plan(path).why_whole
    assert_same(foveate.load(path)(belt, conf=0.45), expected, px=5e-3, score=1e-5, iou=0.995)
