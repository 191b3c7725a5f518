"""What the wheel and the sdist hold and require."""

import ast
import email
import sys
import tarfile
import zipfile
from importlib.metadata import packages_distributions
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from flowsurv.checkpoint.store import FILES
from flowsurv.cohorts.public.tcga_sources import STUDIES
from tests.conftest import ROOT
from tests.install.conftest import PRIVATE

NAMES = ["simulated", *STUDIES]


def contents(wheel):
    with zipfile.ZipFile(wheel) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def test_the_wheel_holds_the_whole_package_and_is_the_same_from_the_sdist(archives):
    files = contents(archives.wheel)
    assert files == contents(archives.from_sdist)
    package = [path for path in (ROOT / "flowsurv").rglob("[!.]*") if path.is_file() and path.suffix != ".pyc"]
    beside = [f"checkpoints/{name}/{file}" for name in NAMES for file in FILES]
    beside += [f"checkpoints/comparisons/{name}/scores.csv" for name in NAMES]
    expected = {path.relative_to(ROOT).as_posix() for path in package} | {f"flowsurv/bundle/{name}" for name in beside}
    assert expected <= set(files)
    assert all(name.startswith(("flowsurv/", "flowsurv-")) for name in files)


def test_the_wheel_with_sixteen_models_stays_under_60_mb(archives):
    assert len(NAMES) == 16 and Path(archives.wheel).stat().st_size < 60e6


def test_neither_archive_holds_a_users_files_or_paths(archives):
    with tarfile.open(archives.sdist) as archive:
        files = {member.name: archive.extractfile(member).read() for member in archive}
    files |= contents(archives.wheel)
    assert not [name for name in files if name.endswith((*PRIVATE, ".pyc")) or "_cache/" in name]
    places = [f"{place}/".encode() for place in (ROOT, Path(archives.sdist).parent)]
    assert not [name for name, content in files.items() if any(place in content for place in places)]


def test_the_wheel_states_and_carries_all_three_licences(archives):
    files = contents(archives.wheel)
    (name,) = (name for name in files if name.endswith("/METADATA"))
    metadata = email.message_from_bytes(files[name])
    assert metadata["Requires-Python"] == ">=3.11"
    assert all(word in metadata["License-Expression"] for word in ("MIT", "BSD-3-Clause", "Non-Commercial"))
    texts = b"".join(files[name.replace("METADATA", f"licenses/{file}")] for file in metadata.get_all("License-File"))
    assert all(words in texts for words in (b"MIT License", b"OpenSeadragon", b"non-commercial academic use only"))


def test_the_requirements_are_what_the_code_imports():
    """A requirement that only another one imports must say which, as `# for pandas: ...`."""
    modules = set()
    for path in [ROOT / "app.py", *(ROOT / "pages").glob("*.py"), *(ROOT / "flowsurv").rglob("*.py")]:
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                names = [node.module] if isinstance(node, ast.ImportFrom) else [alias.name for alias in node.names]
                modules |= {name.partition(".")[0] for name in names}
    providers = packages_distributions()
    imported = {canonicalize_name(providers[name][0]) for name in modules - {"flowsurv", *sys.stdlib_module_names}}
    lines = [line.partition("# for ") for line in (ROOT / "requirements.txt").read_text().splitlines()]
    users = {canonicalize_name(Requirement(line).name): reason.partition(":")[0] for line, _, reason in lines}
    assert {name for name, user in users.items() if not user} == imported
    assert set(users.values()) - {""} <= imported
