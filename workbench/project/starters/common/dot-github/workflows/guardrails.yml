# Replays the committed recordings, so it needs no key.
#
# Evaluator Workbench is not on PyPI. Set the repository variable WORKBENCH_SOURCE (Settings > Secrets and
# variables > Actions) to the copy that you trust: a wheel's URL, or git+https://HOST/PATH@COMMIT.
name: Guardrails

on:
  push:
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.13"
      - name: Install the workbench
        env:
          WORKBENCH_SOURCE: ${{ vars.WORKBENCH_SOURCE }}
        # A bare name would install whatever a stranger has published under it.
        run: |
          case "$WORKBENCH_SOURCE" in
            git+*://* | https://* | ./*) python -m pip install "$WORKBENCH_SOURCE" ;;
            *)
              echo "::error::Set the repository variable WORKBENCH_SOURCE to a git+https:// URL or a wheel's URL."
              exit 1
              ;;
          esac
      - run: workbench check
      - run: test -f baseline.json || echo "::warning::There is no baseline.json, so a weaker gate may pass."
      # With a committed baseline, it also fails if the gate is weaker than it was.
      - run: workbench test --junit report/junit.xml --html report/index.html $(test -f baseline.json && echo --baseline baseline.json)
      - run: workbench drill
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: report
          path: report/
