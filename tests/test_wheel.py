"""What the wheel holds and declares. `make lowest` installs it, and runs smoke.py on it."""

import ast
import subprocess
import sys
import tomllib
import zipfile
from importlib.metadata import packages_distributions
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[1]
# Starlette and torch import these on demand.
USED_BY_OTHERS = {"python-multipart", "onnxscript"}
# Pydantic requires one exact version of this part of itself.
BROUGHT_BY_OTHERS = {"pydantic-core"}


def test_the_wheel_holds_every_file_of_the_source():
    command = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", Path.cwd()]
    subprocess.run(command, cwd=ROOT, check=True)
    [wheel] = Path().glob("*.whl")
    sources = [p for p in (ROOT / "src").rglob("*.*") if p.is_file() and p.suffix != ".pyc"]
    with zipfile.ZipFile(wheel) as archive:
        assert {p.relative_to(ROOT / "src").as_posix() for p in sources} <= {*archive.namelist()}


def test_the_dependencies_are_what_the_source_imports():
    modules = set()
    for path in (ROOT / "src").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                modules.update(alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                modules.add(node.module.partition(".")[0])
    owners = packages_distributions()
    imported = {
        canonicalize_name(owners[module][0])
        for module in modules - sys.stdlib_module_names - {"sportlens"}
    }
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]
    declared = project["dependencies"] + extras["torch"] + extras["ray"]
    names = {canonicalize_name(Requirement(each).name) for each in declared}
    assert (imported - BROUGHT_BY_OTHERS) | USED_BY_OTHERS == names
