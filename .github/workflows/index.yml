name: Market index

on:
  push:
    tags: ["withdrawn/*"]
  workflow_call:
  workflow_dispatch:

permissions: {}

concurrency: market-index

jobs:
  build:
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
          persist-credentials: false
      - run: |
          mkdir site
          python3 scripts/market_index.py "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" > site/index.json
      - uses: actions/upload-pages-artifact@v4
        with:
          path: site

  publish:
    needs: build
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    environment: github-pages
    permissions:
      id-token: write
      pages: write
    steps:
      - uses: actions/deploy-pages@v4
