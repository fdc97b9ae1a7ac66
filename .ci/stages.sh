# Runs the stages of .ci/run, side by side where it asks, and reports each one's time and result.

LOGS=.cache/ci
rm -rf "$LOGS"
mkdir -p "$LOGS"
touch "$LOGS/results"
lanes=()

# stage NAME COMMAND...: run a command, then print its output in one piece.
# A failure is recorded, and the next stage still runs.
stage() {
  local name=$1 result=ok began=$SECONDS line
  shift
  echo "=== $name began at $began s"
  timeout --foreground 30m "$@" >"$LOGS/$name.log" 2>&1 </dev/null || result=FAILED
  printf -v line '%-22s %4d s  %s' "$name" $((SECONDS - began)) "$result"
  { flock 9 && echo "=== $line" && cat "$LOGS/$name.log" && echo "$line" >&9; } 9>>"$LOGS/results"
}

# lane COMMAND...: run stages in the background, in a process group that ends with this script.
lane() {
  set -m
  "$@" &
  lanes+=($!)
  set +m
}

# Wait for every lane, and end the run if any stage has failed.
join_lanes() {
  local pid
  for pid in "${lanes[@]}"; do
    wait "$pid" || echo "a lane ended early: FAILED" >>"$LOGS/results"
  done
  lanes=()
  if grep -q FAILED "$LOGS/results"; then exit 1; fi
}

finish() {
  local pid
  for pid in "${lanes[@]}"; do
    kill -- "-$pid" 2>/dev/null || true
  done
  echo "=== Stages, of which two run at a time"
  cat "$LOGS/results"
  printf '%-22s %4d s\n' "the whole run" "$SECONDS"
}
trap finish EXIT
