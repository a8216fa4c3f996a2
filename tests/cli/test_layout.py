"""The shape of src/: the model's layers, and that a tag names one type."""

import re
from collections import defaultdict

from harness import ROOT

SOURCE = ROOT / "src"
FILES = sorted(path for path in SOURCE.rglob("*") if path.suffix in {".c", ".h", ".cu", ".cuh"})

LAYERS = ["graph", "sim", "whatif", "analysis"]


def test_a_layer_of_the_model_includes_only_those_before_it():
    model = SOURCE / "model"
    assert {folder.name for folder in model.iterdir() if folder.is_dir()} == {*LAYERS}
    for index, layer in enumerate(LAYERS):
        text = "".join(path.read_text() for path in FILES if model / layer in path.parents)
        assert {*re.findall(r'#include "model/(\w+)', text)} <= {*LAYERS[: index + 1]}, layer


def test_each_tag_is_defined_once():
    homes = defaultdict(list)
    for path in FILES:
        for tag in re.findall(r"\b(?:struct|union|enum) (\w+) \{", path.read_text()):
            homes[tag].append(str(path.relative_to(SOURCE)))
    assert homes["trace"] == ["trace/trace.h"]
    assert {tag: files for tag, files in homes.items() if len(files) > 1} == {}
