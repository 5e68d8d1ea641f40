#!/usr/bin/env bash
# Sourced by the scripts that run the tests on a server from tools/checked-postgres.

project=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
# shellcheck source=tools/signals.sh
source "$project/tools/signals.sh"

# These measure memory or time, need a part that such a server lacks, or make builds of their own.
unfit=(
  test_memory.py::test_a_backend_stays_near_work_mem
  test_plans.py::test_a_guessed_row_count_does_not_switch_jit_on
  test_programs.py::test_oclgrind_finds_nothing
  test_packages.py test_scale.py
)

# Sets $folder, which is kept between runs and which the server's user can read, and $reports, which is empty.
# The project is copied there, so that objects built with other flags stay out of the checkout.
checked_prepare() {
  folder=${TMPDIR:-/tmp}/gpugist-$1-$UID
  reports=$folder/reports
  umask 022
  mkdir -p "$folder"
  if [ -L "$folder" ] || [ ! -O "$folder" ]; then
    echo "$folder belongs to someone else. Set TMPDIR." >&2
    exit 1
  fi
  "$project/tools/setup" test bison flex rsync
  rsync -rlpc --delete --exclude={/build,/.git,'*.so',__pycache__} "$project/" "$folder/project"
  rm -rf "$reports"
  mkdir -m 1777 "$reports"
}

# Builds the copy for the server in that folder, and passes the other arguments to pytest.
checked_test() {
  PG_CONFIG=$1/bin/pg_config PYTHON=${PYTHON:-/usr/bin/python3} WITH_CUDA=no \
    run_stoppable "$folder/project/tools/sandbox" "$folder/project/test/run" \
    "${unfit[@]/#/--deselect=test/sql/}" "${@:2}"
}
