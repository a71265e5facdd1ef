"""The Python packages that Slicer lacks. None is imported as Slicer starts."""

import importlib
import sys
from importlib import metadata
from subprocess import CalledProcessError

import slicer

# A test holds these equal to pyproject.toml's.
REQUIREMENTS = (
    "cloudpickle>=3",
    "contourpy>=1.2",
    "dicomweb-client>=0.59",
    "filelock>=3.24.3",
    "highdicom>=0.27",
    "jinja2>=3.1",
    "nibabel>=5.2",
    "numpy>=1.26",
    "onnxruntime>=1.19",
    "openpyxl>=3.1",
    "pillow>=10.1",
    "psutil>=5.9",
    "pydantic>=2.7",
    "pydicom>=3",
    "pynetdicom>=3",
    "ruamel.yaml>=0.17",
    "scikit-image>=0.24",
    "scipy>=1.13",
    "SimpleITK>=2.5",
    "threadpoolctl>=3.5",
    "tqdm>=4.66",
    "typst>=0.15.2",
)


def missing() -> list[str]:
    """The names of the packages that are absent or too old."""
    return [name for name, _, fits in _survey() if not fits]


def request_text() -> str:
    return (
        f"LungCAD needs these Python packages: {', '.join(missing())}. They are downloaded from "
        "PyPI into Slicer's own Python, once. No scan leaves this computer."
    )


def install() -> str:
    """Install what is missing. It gives what the user must be told, or nothing if all is well."""
    survey = _survey()
    wanted = [
        # Pinned, Slicer's own packages can't be replaced to suit a new one.
        f"{name}=={version}" if fits else requirement
        for requirement, (name, version, fits) in zip(REQUIREMENTS, survey, strict=True)
        if not (fits and name == "SimpleITK")  # Slicer's build of it has a version of its own.
    ]
    outdated = {name for name, version, fits in survey if version and not fits}
    loaded = {
        name
        for module, names in (metadata.packages_distributions() if outdated else {}).items()
        for name in names
        if module in sys.modules
    }
    try:
        slicer.util.pip_install(["--only-binary=:all:", *wanted])
    except CalledProcessError:
        return (
            "The packages could not be installed. Check the internet connection, and that you "
            "may write to Slicer's folder. Slicer's error log has pip's reason."
        )
    importlib.invalidate_caches()
    return "Restart Slicer to finish the installation." if outdated & loaded else _import_problem()


def ensure() -> bool:
    """Offer to install what is missing, and say whether all is there now."""
    if not missing():
        return True
    if not slicer.util.confirmOkCancelDisplay(request_text(), "Install packages for LungCAD"):
        return False
    if problem := install():
        slicer.util.warningDisplay(problem, "LungCAD")
    return not problem


def _import_problem() -> str:
    """Why onnxruntime can't be imported, or nothing. Its wheel needs libraries of the system."""
    from LungCADLib.errors import explain  # This also switches onnxruntime's telemetry off.

    try:
        importlib.import_module("onnxruntime")
    except ImportError as error:
        return f"{explain(error)[1]}, then restart Slicer."
    return ""


def _survey() -> list[tuple[str, str | None, bool]]:
    """Each package's name, its installed version, and whether that will do."""
    from packaging.requirements import Requirement

    survey: list[tuple[str, str | None, bool]] = []
    for requirement in map(Requirement, REQUIREMENTS):
        try:
            version = metadata.version(requirement.name)
        except metadata.PackageNotFoundError:
            survey.append((requirement.name, None, False))
        else:
            fits = requirement.specifier.contains(version, prereleases=True)
            survey.append((requirement.name, version, fits))
    return survey
