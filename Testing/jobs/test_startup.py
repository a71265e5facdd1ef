import subprocess
import sys

CODE = """
import sys
from LungCADLib.jobs.startup import start_quickly
start_quickly()
import numpy, scipy.ndimage
assert "numpy.testing._private" not in sys.modules
numpy.testing.assert_equal(1, 1)
from numpy.f2py import get_include
"""


def test_the_parts_of_numpy_that_are_put_off_load_when_they_are_used():
    subprocess.run([sys.executable, "-c", CODE], check=True)
