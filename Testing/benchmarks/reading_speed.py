"""Compare `read_scan` with a plain SimpleITK read of one DICOM series.

python Testing/benchmarks/reading_speed.py FOLDER
"""

import sys
import time
import tracemalloc
from statistics import median

import SimpleITK as sitk

from LungCADLib.imaging.reading import read_scan


def plain_read(folder):
    return sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(folder))


def cpu_seconds(read, folder):
    start = time.process_time()
    read(folder)
    return time.process_time() - start


def main(folder):
    voxels = read_scan(folder).volume.voxels  # Also pays for imports and fills the disk cache.
    runs = [(cpu_seconds(read_scan, folder), cpu_seconds(plain_read, folder)) for _ in range(5)]
    ours, plain = map(median, zip(*runs, strict=True))
    print(f"{len(voxels)} slices: {ours:.2f} CPU s, {ours / plain:.2f} times a plain read")
    tracemalloc.start()
    read_scan(folder)
    peak = tracemalloc.get_traced_memory()[1]
    print(f"Peak of Python and numpy memory: {peak / voxels.nbytes:.2f} times the int16 volume")


if __name__ == "__main__":
    main(sys.argv[1])
