import subprocess
import sys

from dicom_files import ct_slices, save

PUT_OFF = """
import sys
from LungCADLib.jobs.startup import start_quickly
start_quickly()
import numpy, pydicom, requests, scipy.ndimage, SimpleITK
assert not {"numpy.testing._private", "urllib3", "SimpleITK.SimpleITK"} & sys.modules.keys()
numpy.testing.assert_equal(1, 1)
from numpy.f2py import get_include
import requests.adapters
assert requests.Session is sys.modules["requests"].Session
from SimpleITK import *
assert Image(2, 2, sitkUInt8).GetSize() == (2, 2)
"""
ANALYZE = """
import sys
from LungCADLib.cli.main import main
assert main(["analyze", sys.argv[1], "--out", sys.argv[2]]) == 0
assert not {"urllib3", "SimpleITK.SimpleITK", "highdicom"} & sys.modules.keys()
"""


def test_modules_that_are_put_off_load_when_they_are_used():
    subprocess.run([sys.executable, "-c", PUT_OFF], check=True)


def test_a_dicom_scan_is_analysed_without_the_packages_that_are_slow_to_load(tmp_path, phantom):
    save(ct_slices(phantom.volume), tmp_path / "ct")
    subprocess.run([sys.executable, "-c", ANALYZE, tmp_path / "ct", tmp_path / "out"], check=True)
