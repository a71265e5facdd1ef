import ast
import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tomllib
import zipfile
from pathlib import Path
from xml.etree import ElementTree

import pytest

ROOT = Path(__file__).resolve().parents[1]
MODULES = ("LungCAD", "LungCADDetect", "LungCADFusion")
# Stands in for a Slicer build tree, and records what would be installed.
SLICER_CONFIG = """
file(TOUCH ${CMAKE_BINARY_DIR}/empty.cmake)
foreach(name USE_FILE EXTENSION_GENERATE_CONFIG EXTENSION_CPACK)
  set(Slicer_${name} ${CMAKE_BINARY_DIR}/empty.cmake)
endforeach()
macro(slicerMacroBuildScriptedModule)
  cmake_parse_arguments(MODULE "" NAME "SCRIPTS;RESOURCES" ${ARGN})
  file(WRITE ${CMAKE_BINARY_DIR}/${MODULE_NAME}.txt "${MODULE_SCRIPTS};${MODULE_RESOURCES}")
endmacro()
"""


def tree(module):
    folder = ROOT / module
    files = [*folder.glob("*.py"), *folder.glob("*/**/*.*")]
    files = [path for path in files if path.suffix != ".pyc" and ".egg-info" not in str(path)]
    names = {path.relative_to(folder).as_posix() for path in files}
    pip_only = ("LungCADLib/studies/", "LungCADLib/training/")
    return {name for name in names if not name.startswith(pip_only)}


@pytest.mark.skipif(not shutil.which("cmake"), reason="cmake is not installed")
def test_cmake_installs_every_file(tmp_path):
    (tmp_path / "SlicerConfig.cmake").write_text(SLICER_CONFIG)
    command = ["cmake", "-S", ROOT, "-B", tmp_path / "build", f"-DSlicer_DIR={tmp_path}"]
    subprocess.run(command, check=True, capture_output=True)
    for module in MODULES:
        listed = set((tmp_path / "build" / f"{module}.txt").read_text().strip(";").split(";"))
        assert listed == tree(module)


def test_no_two_modules_install_a_file_of_one_name():
    names = [name for module in MODULES for name in tree(module)]
    assert len(names) == len(set(names))


@pytest.mark.parametrize(
    ("options", "base"),
    [
        ([], "LungCAD-Slicer-5.12"),
        (
            ["--slicer=5.12.3", "--macos-revision=34627"],
            "LungCAD-Slicer-5.12-macos-34627/Slicer.app/Contents/Extensions-34627/LungCAD",
        ),
    ],
)
def test_the_archive_has_every_file_where_the_extension_manager_looks(options, base, tmp_path):
    script = ROOT / "Resources" / "make_archive.py"
    subprocess.run([sys.executable, script, "--out", tmp_path, *options], check=True)
    with zipfile.ZipFile(next(tmp_path.iterdir())) as archive:
        names = {name.removeprefix(f"{base}/") for name in archive.namelist()}
        description = archive.read(f"{base}/share/Slicer-5.12/LungCAD.s4ext").decode()
    modules = "lib/Slicer-5.12/qt-scripted-modules"
    assert {name for name in names if not name.startswith("share/")} == {
        f"{modules}/{name}" for module in MODULES for name in tree(module)
    }
    assert "depends NA\n" in description


def test_the_command_runs_from_the_archive_and_names_what_it_lacks(tmp_path):
    def lungcad(*arguments):
        command = [sys.executable, "-S", "-m", "LungCADLib.cli", *arguments]
        environment = os.environ | {"PYTHONPATH": sysconfig.get_path("purelib")}
        return subprocess.run(command, cwd=modules, env=environment, capture_output=True, text=True)

    subprocess.run([sys.executable, ROOT / "Resources" / "make_archive.py", "--out", tmp_path])
    shutil.unpack_archive(next(tmp_path.iterdir()), tmp_path)
    (modules,) = tmp_path.glob("*/lib/*/qt-scripted-modules")
    assert "batch" in lungcad("--help").stdout
    refused = lungcad("study", "study.toml", "--out", tmp_path / "out")
    assert (refused.returncode, "not part of the Slicer extension" in refused.stderr) == (2, True)


def test_the_catalogue_entry_agrees_with_cmake_and_names_files_that_exist():
    text = (ROOT / "Resources" / "LungCAD.json").read_bytes()
    entry, cmake = json.loads(text), (ROOT / "CMakeLists.txt").read_text()
    fields = dict(re.findall(r'set\(EXTENSION_(\w+) "(.*)"', cmake))
    assert b"\r" not in text
    assert {"$schema", "category", "scm_url"} <= set(entry)
    assert entry["scm_url"] == f"{fields['HOMEPAGE']}.git"
    assert fields["HOMEPAGE"].endswith("/SlicerLungCAD")
    raw = fields["HOMEPAGE"].replace("github.com", "raw.githubusercontent.com") + "/main/"
    for url in (fields["ICONURL"], *fields["SCREENSHOTURLS"].split()):
        assert (ROOT / url.removeprefix(raw)).read_bytes().startswith(b"\x89PNG")


def test_slicer_installs_what_pip_does():
    source = ast.parse((ROOT / "LungCAD" / "LungCADWidgets" / "packages.py").read_text())
    listed = next(node.value for node in source.body if isinstance(node, ast.Assign))
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    assert list(ast.literal_eval(listed)) == project["dependencies"]


@pytest.mark.parametrize(
    "form", sorted(ROOT.glob("LungCAD*/Resources/UI/*.ui")), ids=lambda p: p.name
)
def test_every_control_has_a_tooltip(form):
    controls = re.compile("Push|ToolButton|ComboBox|CheckBox|SpinBox|Slider|LineEdit|Table|Tree")
    widgets = ElementTree.parse(form).iter("widget")
    assert not [
        widget.get("name")
        for widget in widgets
        if controls.search(widget.get("class")) and widget.find("property[@name='toolTip']") is None
    ]
