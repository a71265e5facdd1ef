"""Label maps as TotalSegmentator writes them, for the tests of lobes and imported marks."""

import gzip
import struct

import SimpleITK as sitk

from LungCADLib.geometry.volume import Volume


def write_labels(path, labels, grid, names=None):
    """With `names`, the .nii.gz gets a label table in an extension of its header."""
    sitk.WriteImage(Volume(labels, grid).to_sitk(), path)
    if names:
        rows = "".join(
            f'<Label Key="{key}" Red="0.0" Green="1.0" Blue="0.0" Alpha="1">'
            f"<![CDATA[{name}]]></Label>\n"
            for key, name in names.items()
        )
        table = f"<CaretExtension><LabelTable>\n{rows}</LabelTable></CaretExtension>".encode()
        table += bytes(-(len(table) + 8) % 16)
        plain = bytearray(gzip.decompress(path.read_bytes()))
        struct.pack_into("<f", plain, 108, 360 + len(table))
        plain[348:352] = struct.pack("<iii", 1, len(table) + 8, 0) + table
        path.write_bytes(gzip.compress(plain, 1))
    return path
