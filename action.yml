name: severa verify
description: Proves the agents in a repository with Dafny 4, and marks the line of each failure.
branding:
  icon: check-circle
  color: green

inputs:
  paths:
    description: Programs, folders or bundles, one on each line.
    default: "."
  spec:
    description: If given, each path is an untrusted candidate for this spec.
    default: ""
  audit:
    description: Whether to run `severa audit` too. That runs the specs' Python externs.
    default: "false"
  requirements:
    description: A pip requirements file with what those externs need.
    default: ""

runs:
  using: composite
  steps:
    - uses: actions/setup-python@v5
      id: python
      with:
        python-version: "3.11"
        update-environment: false
    - uses: actions/setup-dotnet@v4
      with:
        dotnet-version: "8.0.x"
    - name: Install severa and Dafny
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
        REQUIREMENTS: ${{ inputs.requirements }}
      run: |
        "$PYTHON" -I -m venv "$RUNNER_TEMP/severa"
        "$RUNNER_TEMP/severa/bin/pip" install --quiet "$GITHUB_ACTION_PATH" ${REQUIREMENTS:+--requirement "$REQUIREMENTS"}
        "$RUNNER_TEMP/severa/bin/severa" setup
    - name: Verify
      shell: bash
      # Inputs reach the script as variables, so that none can be read as a command.
      env:
        PATHS: ${{ inputs.paths }}
        SPEC: ${{ inputs.spec }}
        AUDIT: ${{ inputs.audit }}
      run: |
        paths=()
        while IFS= read -r path; do
          [ -z "$path" ] || paths+=("$path")
        done <<<"$PATHS"
        severa="$RUNNER_TEMP/severa/bin/severa"
        status=0
        "$severa" verify --format github ${SPEC:+--spec "$SPEC"} -- "${paths[@]}" || status=$?
        if [ "$AUDIT" = true ]; then
          [ -z "$SPEC" ] || paths=("$SPEC")
          # Its text quotes the specs, and GitHub must not read any of that as a command.
          token="severa-$RANDOM$RANDOM$RANDOM"
          echo "::stop-commands::$token"
          "$severa" audit -- "${paths[@]}" || status=$?
          echo "::$token::"
        fi
        exit "$status"
