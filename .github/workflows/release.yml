name: Release

on:
  push:
    tags: ["v[0-9]+.[0-9]+.[0-9]+"]

permissions: {}

defaults:
  run:
    shell: bash

jobs:
  checks:
    uses: ./.github/workflows/checks.yml
    permissions:
      contents: read

  # No job that runs the project's code has the right to publish.
  build:
    needs: checks
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - run: python -m pip install --constraint constraints.txt build hatchling .
      - name: Build the wheel, the sdist and the bundle
        run: |
          python -m build --no-isolation
          afterword package dsh dist --repository "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY"
      - name: Check the versions against the tag, and write the checksums
        working-directory: dist
        run: |
          version="${GITHUB_REF_NAME#v}"
          sha256sum "afterword-$version-py3-none-any.whl" "afterword-$version.tar.gz" \
            "dsh-afterword-$version.tgz" > SHA256SUMS
      - uses: actions/upload-artifact@v4
        with:
          name: dist
          path: dist
          if-no-files-found: error

  pypi:
    needs: build
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    environment: release
    permissions:
      id-token: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          name: dist
          path: dist
      - run: rm dist/SHA256SUMS dist/*.tgz
      - uses: pypa/gh-action-pypi-publish@release/v1

  npm:
    # After the engine, without which the bundle is of no use.
    needs: pypi
    if: vars.PUBLISH_TO_NPM == 'true'
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    environment: release
    permissions:
      id-token: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          name: dist
      # Its npm is the first to support trusted publishing.
      - uses: actions/setup-node@v5
        with:
          node-version: 24
      - run: npm publish ./dsh-afterword-*.tgz --access public

  github:
    needs: [pypi, npm]
    if: ${{ !cancelled() && needs.pypi.result == 'success' && needs.npm.result != 'failure' }}
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          name: dist
      - run: gh release create "$GITHUB_REF_NAME" ./* --verify-tag --generate-notes
        env:
          GH_REPO: ${{ github.repository }}
          GH_TOKEN: ${{ github.token }}

  index:
    needs: github
    if: ${{ !cancelled() && needs.github.result == 'success' }}
    uses: ./.github/workflows/index.yml
    permissions:
      contents: read
      id-token: write
      pages: write
