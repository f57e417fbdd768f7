# Short commands for the lessons. Load them into bash with `source learn/tools.sh`.

LEARN=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)

# Give each daemon a process group of its own, and end it when this shell ends.
set -m
trap crash EXIT

# fresh: end the daemon, if there is one, and move to a new empty folder.
fresh() {
  crash
  cd "$(mktemp -d)"
}

# up STAGE [OPTION...]: start a stage under gunicorn, and wait until it answers.
up() {
  crash
  # If we gave up here, the rest of a pasted experiment would talk to that other program.
  if port_answers; then
    echo "Port 9092 is in use. Waiting until you stop the program that listens there." >&2
    while port_answers; do sleep 0.5; done
  fi
  # Python holds back what it prints to a file. PYTHONUNBUFFERED makes it write each line at once.
  PYTHONUNBUFFERED=1 \
    gunicorn --bind 127.0.0.1:9092 --pythonpath "$LEARN" --no-control-socket "${@:2}" "$1:app" \
    < /dev/null >> daemon.log 2>&1 &
  daemon_pid=$!
  disown
  until port_answers; do
    if ! kill -0 "$daemon_pid" 2> /dev/null; then
      daemon_pid=
      cat daemon.log >&2
      return 1
    fi
    sleep 0.1
  done
}

# crash: kill the daemon's process group, with no chance to tidy up.
crash() {
  if [ -n "${daemon_pid:-}" ]; then
    kill -9 -- "-$daemon_pid"
    daemon_pid=
    wait_for '! port_answers'
  fi
}

# soon [SECONDS]: print a once-a-minute schedule whose next time is 3 seconds away, or SECONDS.
soon() {
  echo "$(( ($(date +%s) + ${1:-3}) % 60 )) * * * * *"
}

# add SCHEDULE COMMAND [TIMEOUT]: post a job. COMMAND may hold no double quote or backslash.
add() {
  local fields="\"cron\":\"$1\",\"exec\":\"$2\""
  if [ $# -eq 3 ]; then
    fields="$fields,\"timeout\":$3"
  fi
  curl -sS -d "{$fields}" http://localhost:9092/jobs
}

# runs: print one line for each run. It works from stage 4 on.
runs() {
  curl -sS http://localhost:9092/runs | python -c '
import json, sys
for run in json.load(sys.stdin):
    line = "run {id} of job {job}: {state}".format(**run)
    if run["status"] is not None:
        line += ", exit status " + str(run["status"])
    if run["output"]:
        line += ", last line " + repr(run["output"].splitlines()[-1])
    print(line)
'
}

# wait_for TEST: repeat a shell command until it succeeds, for at most 70 seconds.
wait_for() {
  local deadline=$((SECONDS + 70))
  until eval "$1" > /dev/null 2>&1; do
    if [ "$SECONDS" -ge "$deadline" ]; then
      echo "Gave up waiting for: $1" >&2
      return 1
    fi
    sleep 0.2
  done
}

# solution NUMBER: write that stage, with its exercise solved, to solved.py in this folder.
solution() {
  patch --silent --output solved.py "$LEARN/stage$1"_*.py "$LEARN/solutions/$1.diff"
}

port_answers() {
  curl -s http://localhost:9092/jobs > /dev/null 2>&1
}
