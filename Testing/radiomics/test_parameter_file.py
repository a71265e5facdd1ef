"""`lungcad features --params` against the real pyradiomics, from the same files."""

import numpy as np
import pytest
from scipy import ndimage

from drawing import GRID, ball
from LungCADLib.cli.main import main
from LungCADLib.geometry.volume import Volume
from LungCADLib.imaging.image_files import write_volume
from LungCADLib.tables import read_table

FILES = {
    "resampled": """
        imageType: {Original: {}, LoG: {sigma: [1.0, 3]}, Wavelet: {binWidth: 10}}
        featureClass: {glcm: [JointEntropy, Autocorrelation], shape: , firstorder: [], gldm: }
        setting: {resampledPixelSpacing: [1, 1, 1], padDistance: 10,
          voxelArrayShift: 1000, label: 1}
    """,
    "normalised, by bin count": """
        imageType: {Square: {}, Gradient: {}, Original: {}, Logarithm: {binCount: 8}}
        setting: {normalize: true, normalizeScale: 100, removeOutliers: 9,
          binCount: 32, preCrop: true}
    """,
    "resegmented": """
        featureClass: {shape: [MeshVolume, Compactness1, Compactness2, SphericalDisproportion],
          firstorder: [StandardDeviation, Mean], glrlm: , glszm: , ngtdm: }
        setting: {resegmentRange: [-150, 400], interpolator: sitkLinear,
          resampledPixelSpacing: [1.5, 1.2, 0], geometryTolerance: 1.0e-3}
    """,
    "resegmented by spread": """
        imageType: {Original: {}, Exponential: {}, SquareRoot: {}}
        setting: {resegmentRange: [-1], resegmentMode: sigma, resegmentShape: true, label: 2}
    """,
    "with what a 3D mask has no use for": """
        featureClass: {shape2D: , firstorder: [Mean]}
        voxelSetting: {kernelRadius: 2, maskedKernel: true}
    """,
    "empty settings": """
        imageType: {Original: {}}
        setting: {interpolator: , resampledPixelSpacing: [3, 3, 3], weightingNorm: , distances: [1]}
    """,
    "whole numbers between slices": "setting: {resampledPixelSpacing: [0, 0, 0.6666666666666666]}",
    **{
        f"2D across axis {axis}": f"""
            imageType: {{Wavelet: {{}}, LBP2D: {{binWidth: 1}}, Original: {{}}}}
            featureClass: {{firstorder: , glcm: , glrlm: , glszm: , gldm: , ngtdm: }}
            setting: {{force2D: true, force2Ddimension: {axis}}}
        """
        for axis in range(3)
    },
}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """A scan that is not stored axially, and a label map of two nodules."""
    folder = tmp_path_factory.mktemp("parameters")
    labels = ball((1, 2, 0), np.array([6, 4, 5])).voxels + 2 * ball((-14, -9, 4), 4).voxels
    noise = np.random.default_rng(1).normal(0, 60, GRID.shape)
    hu = ndimage.gaussian_filter(np.where(labels, 30.0, -850), 0.8) + noise
    for name, voxels in (("ct", hu.astype(np.int16)), ("mask", labels.astype(np.uint8))):
        flipped = Volume(voxels, GRID).reoriented(GRID.direction * [1, -1, -1])
        write_volume(flipped, folder / f"{name}.nrrd")
    return [str(folder / "ct.nrrd"), str(folder / "mask.nrrd")]


@pytest.fixture
def run(files, tmp_path):
    def run(text, *options):
        (tmp_path / "p.yaml").write_text(text)
        given = ["--params", str(tmp_path / "p.yaml"), "--out", str(tmp_path / "f.csv")]
        return main(["features", *files, *given, *options])

    return run


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("text", FILES.values(), ids=FILES)
def test_columns_and_values_are_pyradiomics_own(run, files, tmp_path, text):
    extractors = pytest.importorskip("radiomics.featureextractor")
    assert run(text, *([] if "label" in text else ["--segment", "1"])) == 0
    result = extractors.RadiomicsFeatureExtractor(str(tmp_path / "p.yaml")).execute(*files)
    expected = {name: float(v) for name, v in result.items() if not name.startswith("diagnostics")}
    assert (tmp_path / "f.csv").read_text().split()[0].split(",") == ["id", *expected]
    (row,) = read_table(tmp_path / "f.csv", ["id"])
    found = {name: row.number(name) for name in expected}
    assert found == pytest.approx(expected, rel=1e-5, abs=1e-10)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("setting: {distances: [1, 2]}", "LungCAD has only distances [1], not [1, 2]"),
        (
            "imageType: {Wavelet: {wavelet: haar}}",
            "imageType.Wavelet is wrong: LungCAD has only wavelet",
        ),
        ("imageType: {Original: {normalize: true}}", "imageType.Original.normalize is not a known"),
        ("imageType: {Sobel: {}}", "imageType.Sobel"),
        ("imageType: {LoG: {sigma: 3}}", "imageType.LoG.sigma must be a list"),
        ("featureClass: {shape2D: }", "a 3D mask has no shape2D"),
        ("featureClass: {glcm: [Homogeneity1]}", "no feature Homogeneity1"),
        ("setting: {binwidth: 25}", "setting.binwidth is not a known name"),
        ("setting: {binWidth: -1}", "binWidth must be above 0"),
        ("settings: {label: 1}", "settings is not a known name"),
        ("setting: [", "not valid YAML"),
        ("", "has none of"),
        ("setting: {label: 3}", "no segment '3'"),
        ("setting: {label: 1, resegmentRange: [900]}", "within resegmentRange"),
        ("setting: {label: 1, minimumROISize: 9999}", "minimumROISize is 9999"),
        ("setting: {binWidth: 25}", "--segment: the mask holds 2"),
    ],
)
def test_what_cannot_be_followed_is_refused_by_name(run, tmp_path, capsys, text, cause):
    assert run(text) == 2
    assert cause in capsys.readouterr().err
    assert not (tmp_path / "f.csv").exists()


def test_an_option_may_not_contradict_the_file(run, capsys):
    assert run("setting: {label: 1}", "--spacing", "0") == 2
    assert "With --params" in capsys.readouterr().err
