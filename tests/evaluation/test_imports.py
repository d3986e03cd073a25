"""No module of these packages imports another that leads back to it, even from inside a function."""

from graphlib import TopologicalSorter

import grimp
import pytest


@pytest.mark.parametrize("package", ["foveate.evaluation", "foveate.datasets", "foveate.quantization"])
def test_imports_go_one_way(package):
    graph = grimp.build_graph("foveate", cache_dir=None)
    modules = {package, *graph.find_descendants(package)}
    imports = {module: graph.find_modules_directly_imported_by(module) & modules for module in modules}
    assert any(imports.values())
    TopologicalSorter(imports).prepare()  # its CycleError names the circle
