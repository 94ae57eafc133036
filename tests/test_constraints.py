from importlib.metadata import distributions
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name


def test_every_direct_and_indirect_dependency_is_pinned():
    lines = (Path(__file__).parents[1] / "constraints.txt").read_text().splitlines()
    pinned = {canonicalize_name(Requirement(line).name) for line in lines if "==" in line}
    installed = {
        canonicalize_name(distribution.name): distribution for distribution in distributions()
    }
    required = {
        canonicalize_name(requirement.name)
        for name in installed.keys() & {*pinned, "probewall"}
        for requirement in map(Requirement, installed[name].requires or ())
        if not requirement.marker or requirement.marker.evaluate({"extra": ""})
    }
    assert "httpcore2" in required
    assert required - pinned == set()
