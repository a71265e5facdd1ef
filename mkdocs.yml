site_name: LungCAD
site_description: Find, outline, measure and rate lung nodules on chest CT
strict: true
use_directory_urls: false  # So that the links also work when the pages are opened from a disk.

# A page must open inside a hospital's network, so it loads nothing from another host. That rules
# out the theme's web fonts, and `repo_url`, for which the theme asks GitHub for the star count.
theme:
  name: material
  font: false
  features:
    - content.code.copy
    - navigation.footer
    - navigation.sections
    - search.highlight

validation:
  anchors: warn
  omitted_files: warn
  unrecognized_links: warn

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      toc_depth: 3

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [LungCAD]
          options:
            heading_level: 3
            members_order: source
            separate_signature: true
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false

nav:
  - Start here: index.md
  - For radiologists:
      - tutorial.md
      - review.md
      - report.md
      - guidelines.md
      - follow-up.md
      - other-findings.md
      - model-card.md
      - glossary.md
  - For site administrators:
      - install.md
      - analyze.md
      - batch.md
      - pacs.md
      - validate.md
      - inputs.md
      - formats.md
      - troubleshooting.md
  - For researchers:
      - scripting.md
      - fusion.md
      - radiomics.md
      - suspicion.md
      - studies.md
      - study-reference.md
      - papers.md
      - detection.md
      - training.md
      - figures.md
  - For developers:
      - reference.md
      - architecture.md
