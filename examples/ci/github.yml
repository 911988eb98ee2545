# Copy to .github/workflows/. It expects loaderdoctor's repository as a submodule at tools/loaderdoctor.
name: Data loading
on: pull_request
permissions:
  contents: read
jobs:
  check:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with:
          submodules: true
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: pip install -r requirements.txt
      - id: loading
        uses: ./tools/loaderdoctor
        with:
          command: train.py --small
      - if: always()
        uses: actions/upload-artifact@v4
        with:
          name: data-loading
          path: ${{ steps.loading.outputs.reports }}
