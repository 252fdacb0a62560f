name: Verify the agents

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  verify:
    runs-on: ubuntu-latest
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v4
      # In your own repository, name severa's here, as OWNER/severa@COMMIT.
      - uses: ./
        with:
          paths: |
            programs
            contracts
            fallbacks
            severa/domains
          audit: true
