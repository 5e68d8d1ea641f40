#!/usr/bin/env bash
# Sourced by scripts that run long commands.  By itself, bash ends on SIGTERM and leaves them running.

# Prints the ids of all processes below one.  This function's own subshells may be among them.
descendants() {
  { grep -s '^PPid:' /proc/[0-9]*/status || true; } | awk -F '[/\t]' -v top="$1" '
    { parent[$3] = $NF }
    END {
      for (process in parent)
        for (above = parent[process]; above in parent; above = parent[above])
          if (above == top) print process
    }'
}

# Stops all that the script has started, and exits as the signal with that number would have it.
stop_everything() {
  local processes
  trap '' TERM HUP
  mapfile -t processes < <(descendants $$)
  kill "${processes[@]}" 2>/dev/null || true
  wait
  exit $((128 + $1))
}

# Runs a program as if in the foreground, where bash would put off its traps until the end.
run_stoppable() {
  local status=0 interrupted=
  trap 'stop_everything 15' TERM
  trap 'stop_everything 1' HUP
  # A terminal sends SIGINT to the program too, which decides what comes of it.
  trap 'interrupted=yes' INT
  env --default-signal=INT,QUIT "$@" <&0 &
  wait $! || status=$?
  while [ -n "$interrupted" ]; do
    interrupted='' status=0
    wait $! || status=$?
  done
  trap - TERM HUP INT
  return "$status"
}
