"""Files past a limit are refused quickly, and with little memory. Those within one still open."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

from foveate import FoveateError, ModelError, ModelSpec
from foveate.engines.file import pack, unpack
from foveate.graph.describe import describe
from fuzz.targets import HEADER, SPEC, TARGETS, small_classifier

MOST_SECONDS = 10  # of CPU time; the slowest takes about 2
DOUBLING = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(28))


def spec_with(**changes):
    return json.dumps({**json.loads(SPEC.to_json()), **changes})


def with_input(*shape):
    model = small_classifier()
    model.graph.input[0].CopyFrom(helper.make_tensor_value_info("images", TensorProto.FLOAT, shape))
    return model


def with_term(nodes, **weights):
    """The nodes give "term", whose sum is added to the output."""
    model = small_classifier()
    model.graph.initializer.extend(numpy_helper.from_array(np.array(it), name) for name, it in weights.items())
    model.graph.node.extend([*nodes, helper.make_node("ReduceSum", ["term"], ["sum"], keepdims=0)])
    model.graph.node.append(helper.make_node("Add", ["logits", "sum"], ["total"]))
    model.graph.output[0].name = "total"
    return model


def with_calls(callees):
    """Function n calls those of callees[n] in turn."""
    model = with_term([helper.make_node("f0", ["logits"], ["term"], domain="ours")])
    model.opset_import.append(helper.make_opsetid("ours", 1))
    for number, called in enumerate(callees):
        body = [helper.make_node(f"f{it}", [f"x{at}"], [f"x{at + 1}"], domain="ours") for at, it in enumerate(called)]
        body.append(helper.make_node("Relu", [f"x{len(called)}"], ["y"]))
        model.functions.append(helper.make_function("ours", f"f{number}", ["x0"], ["y"], body, model.opset_import))
    return model


def endless_loop():
    kinds = {"turn": TensorProto.INT64, "go": TensorProto.BOOL, "x": TensorProto.FLOAT}
    kinds |= {"again": TensorProto.BOOL, "y": TensorProto.FLOAT}
    values = [helper.make_tensor_value_info(name, kind, []) for name, kind in kinds.items()]
    steps = [helper.make_node("Identity", ["go"], ["again"]), helper.make_node("Neg", ["x"], ["y"])]
    body = helper.make_graph(steps, "body", values[:3], values[3:])
    return with_term([helper.make_node("Loop", ["", "yes", "one"], ["term"], body=body)], yes=True, one=np.float32(1))


def huge_sparse_tensor():
    one = [numpy_helper.from_array(np.ones(1, kind), "one") for kind in (np.float32, np.int64)]
    return with_term(
        [helper.make_node("Constant", [], ["term"], sparse_value=helper.make_sparse_tensor(*one, [2**32]))]
    )


# What the message says, by the name of the case: the parser, and a function that makes the file.
CASES = {
    "long yaml": ("over 16 MB", "config", lambda: "#" * 2**25),
    "many values": ("over 50,000 values", "data.yaml", lambda: "[" + "a," * 500_000 + "]"),
    "deep brackets": ("nested over 32 deep", "data.yaml", lambda: "[" * 1_000_000),
    "deep dashes": ("nested over 32 deep", "config", lambda: "- " * 500_000),
    "aliases in a config": ("aliases written out", "config", lambda: DOUBLING),
    "aliases in data.yaml": ("aliases written out", "data.yaml", lambda: DOUBLING),
    "aliases of long text": ("over 16 MB, with", "config", lambda: f"[&a {'x' * 100_000}{', *a' * 10_000}]"),
    "long labels": ("over 16 MB", "labels", lambda: "0 " * 9_000_000),
    "many labels": ("over 100,000 lines", "labels", lambda: "0 0 0 0 0\n" * 1_000_000),
    "many names": ("over 100,000 lines", "classes.txt", lambda: "a\n" * 5_000_000),
    "deep coco": ("is not a COCO file", "coco", lambda: "[" * 1_000_000),
    "long spec": ("over 4 MB", "spec", lambda: spec_with(source="x" * 2**23)),
    "deep spec": ("spec is damaged", "spec", lambda: "[" * 1_000_000),
    "many classes": ("100,001 classes", "spec", lambda: spec_with(names=["a"] * 100_001)),
    "long name": ("at most 1000 characters", "spec", lambda: spec_with(names=["a" * 1001])),
    "large stride": ("at most 1024", "spec", lambda: spec_with(stride=2**20)),
    "long metadata": ("over 4 MB", "metadata", lambda: "names=" + "x" * 2**23),
    "many stock names": ("100,000 classes", "metadata", lambda: "names=[" + "1," * 2_000_000 + "]"),
    "deep metadata": ("not a Python literal", "metadata", lambda: "names=" + "[" * 100_000),
    "chained metadata": ("not a Python literal", "metadata", lambda: "names=1" + "+1" * 200_000),
    "endless text": ("not a Python literal", "metadata", lambda: "names=" + "'\\" * 1_000_000),
    "long header": ("over 4 MB", "engine", lambda: (2**23).to_bytes(4, "little") + b"{" * 2**23),
    "large input": ("at most 8192", "onnx", lambda: with_input(1, 3, 2**20, 2**20)),
    "large batch": ("'input' has the shape", "onnx", lambda: with_input(2**30, 3, 8, 8)),
    "large tensor": (
        "term' has the shape (65536, 65536)",
        "onnx",
        lambda: with_term([helper.make_node("ConstantOfShape", ["shape"], ["term"])], shape=[2**16, 2**16]),
    ),
    "large sparse tensor": ("has the shape (4294967296,)", "onnx", huge_sparse_tensor),
    "doubling calls": ("over 100,000 nodes", "onnx", lambda: with_calls([*([n, n] for n in range(1, 30)), []])),
    "endless calls": ("without end", "onnx", lambda: with_calls([[0]])),
    "endless loop": ("still running", "onnx", endless_loop),
}


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("limits")
    for number, (_, target, make) in enumerate(CASES.values()):
        content = made.encode() if isinstance(made := make(), str) else made
        (folder / f"{number}.{target}").write_bytes(made.SerializeToString() if target == "onnx" else content)
    command = [sys.executable, "-m", "fuzz.capped", folder]
    child = subprocess.run(command, cwd=Path(__file__).parent, capture_output=True, text=True, timeout=300)
    assert child.returncode == 0, child.stderr
    return {list(CASES)[number]: outcome for number, *outcome in map(json.loads, child.stdout.splitlines())}


@pytest.mark.skipif(not os.path.isdir("/proc/self"), reason="the cap is set from /proc")  # noqa: PTH112
@pytest.mark.parametrize("case", CASES)
def test_past_a_limit(outcomes, case):
    message, seconds = outcomes[case]
    assert CASES[case][0] in message
    assert seconds < MOST_SECONDS


def test_as_many_classes_as_imagenet_21k_fit():
    names = {number: f"n{number:08} large brown dog, Canis familiaris" for number in range(21_843)}
    spec = describe({"names": repr(names)}, [(1, len(names))], None)
    assert ModelSpec.from_json(spec.to_json()).names == tuple(names.values())


def test_stock_names_may_hold_any_signs():
    names = ["it's", 'a "b"', "both ' and \"", "back\\", "[a, b]: c", "猫\n", "", -1, 0.5, None]
    for stated in (names, tuple(names), dict(enumerate(names))):
        assert describe({"names": repr(stated)}, [(1, len(names))], None).names == tuple(map(str, names))


@pytest.mark.parametrize("name", TARGETS)
def test_the_fuzzers_start_from_good_inputs(name, tmp_path):
    for seed in TARGETS[name].seeds:
        TARGETS[name].parse(seed, tmp_path)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("spec", spec_with(names=["\ud800"])),
        ("spec", spec_with(names="ab")),
        ("spec", spec_with(preprocessing={"mean": [float("nan")] * 3})),
        ("spec", spec_with(preprocessing={"mean": [10**400] * 3})),
        ("metadata", f"names=[0x{'f' * 5000}, 1]"),
        ("config", r'model: "\U99999999"'),
        ("config", r'model: "\ud800"'),
        ("data.yaml", r'val: "a\0"'),
    ],
    ids=lambda value: value[:9],
)
def test_odd_values_give_our_own_error(name, content, tmp_path):
    with pytest.raises(FoveateError):
        TARGETS[name].parse(content.encode(), tmp_path)


def test_no_changed_byte_of_an_engine_file_gives_another_header():
    whole = pack(HEADER, b"plan")
    for at in range(len(whole)):
        try:
            file = unpack(whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :])
        except ModelError:
            continue
        assert file.header is None or (file.header, file.plan) == (HEADER, b"plan")


def test_an_engine_file_without_a_checksum_of_its_header_opens():
    fields = json.loads(pack(HEADER, b"plan")[4:-4])
    del fields["foveate"]["header_crc32"]
    text = json.dumps(fields).encode()
    assert unpack(len(text).to_bytes(4, "little") + text + b"plan").header == HEADER
