# After creating this environment, add the package: pip install --editable .
name: pathattn
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - pytorch>=2.13
  - jupyterlab>=4.2
  - pip
