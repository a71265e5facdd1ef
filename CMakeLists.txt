cmake_minimum_required(VERSION 3.20.6...3.22.6 FATAL_ERROR)

project(LungCAD)

# The addresses here and in Resources/LungCAD.json must be where the repository is published.
set(EXTENSION_HOMEPAGE "https://github.com/LungCAD/SlicerLungCAD")
set(EXTENSION_CONTRIBUTORS "The LungCAD maintainers")
set(EXTENSION_DESCRIPTION "Finds, outlines and measures lung nodules on chest CT, and fuses readers' contours. Research software, not a medical device.")
set(EXTENSION_ICONURL "https://raw.githubusercontent.com/LungCAD/SlicerLungCAD/main/LungCAD/Resources/Icons/LungCAD.png")
set(EXTENSION_SCREENSHOTURLS "https://raw.githubusercontent.com/LungCAD/SlicerLungCAD/main/docs/images/review.png https://raw.githubusercontent.com/LungCAD/SlicerLungCAD/main/docs/images/fusion.png")
set(EXTENSION_DEPENDS "NA")

find_package(Slicer REQUIRED)
include(${Slicer_USE_FILE})

# Only listed files are installed, so the lists are taken from the tree.
function(lungcad_module name)
  set(here ${CMAKE_CURRENT_SOURCE_DIR})
  file(GLOB_RECURSE scripts RELATIVE ${here} CONFIGURE_DEPENDS ${here}/*.py)
  file(GLOB_RECURSE resources RELATIVE ${here} CONFIGURE_DEPENDS ${here}/*)
  list(FILTER resources EXCLUDE REGEX "\\.py$|__pycache__|\\.egg-info|(^|/)\\.|^CMakeLists\\.txt$")
  # Training and studies need packages that Slicer lacks, so only pip installs them.
  list(FILTER scripts EXCLUDE REGEX "^LungCADLib/(studies|training)/")
  list(FILTER resources EXCLUDE REGEX "^LungCADLib/(studies|training)/")
  slicerMacroBuildScriptedModule(NAME ${name} SCRIPTS ${scripts} RESOURCES ${resources})
endfunction()

add_subdirectory(LungCAD)
add_subdirectory(LungCADDetect)
add_subdirectory(LungCADFusion)

include(${Slicer_EXTENSION_GENERATE_CONFIG})
include(${Slicer_EXTENSION_CPACK})
