# Node, Rust and OPA are not listed: postBuild has the workbench install its own pinned versions.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - pip
