name: CI
on: [push, pull_request]

jobs:
  ci:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    env:
      CCACHE_DIR: ${{ github.workspace }}/build/ccache
      CCACHE_MAXSIZE: 500M
      # The environment may be recreated, which changes the compiler's modification time.
      CCACHE_COMPILERCHECK: content
    steps:
      - uses: actions/checkout@v4
      - name: Free disk space for the environments
        run: sudo rm -rf /usr/local/lib/android /usr/share/dotnet /opt/ghc
      - name: Cache the environments
        uses: actions/cache@v4
        with:
          path: |
            build/env
            build/peers
            build/nvcc
            build/tools
          key: environments-${{ hashFiles('packaging/environment.yml', 'tests/parity/requirements.txt', '.ci/run') }}
      - name: Cache the object files
        uses: actions/cache@v4
        with:
          path: build/ccache
          key: ccache-${{ github.sha }}
          restore-keys: ccache-
      # A fork has no such variable. It skips the tests on real scans, and the test step lists them.
      - name: Fetch the test data
        env:
          ARCHIVE_URL: ${{ vars.AUGSCOPE_TEST_DATA_URL }}
        shell: bash
        run: |
          data_directory=none
          if [[ -n $ARCHIVE_URL ]]; then
            data_directory=$RUNNER_TEMP/test-data
            mkdir "$data_directory"
            curl --fail --location "$ARCHIVE_URL" | tar --extract --gzip --directory "$data_directory"
          fi
          echo "AUGSCOPE_TEST_DATA=$data_directory" >>"$GITHUB_ENV"
      - run: .ci/run
