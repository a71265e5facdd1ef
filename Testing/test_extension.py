import shutil
import subprocess
from pathlib import Path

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


@pytest.mark.skipif(not shutil.which("cmake"), reason="cmake is not installed")
def test_cmake_installs_every_file(tmp_path):
    (tmp_path / "SlicerConfig.cmake").write_text(SLICER_CONFIG)
    command = ["cmake", "-S", ROOT, "-B", tmp_path / "build", f"-DSlicer_DIR={tmp_path}"]
    subprocess.run(command, check=True, capture_output=True)
    for module in MODULES:
        listed = set((tmp_path / "build" / f"{module}.txt").read_text().strip(";").split(";"))
        files = [*(ROOT / module).glob("*.py"), *(ROOT / module).glob("*Lib/**/*.*")]
        tree = {
            path.relative_to(ROOT / module).as_posix() for path in files if path.suffix != ".pyc"
        }
        assert listed == tree
