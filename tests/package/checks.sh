# shellcheck shell=bash
# What the checks of packages share.

fail() {
  echo "FAILED: $*" >&2
  exit 1
}

# expect WHAT WANTED GOT
expect() {
  [[ $3 == "$2" ]] || fail "$1: expected \"$2\", got \"$3\""
  echo "ok: $1"
}

# claim WHAT COMMAND...
claim() {
  "${@:2}" || fail "$1"
  echo "ok: $1"
}

eventually() {
  local deadline=$((SECONDS + 120))
  until "$@" >/dev/null 2>&1; do
    ((SECONDS < deadline)) || return 1
    sleep 0.2
  done
}

# submit_main_job BOX: as a plain user, on a sandbox that is up.
submit_main_job() (
  # shellcheck source=/dev/null
  . "$1/env"
  cd "$(mktemp -d)" && chmod 777 . || exit
  # shellcheck disable=SC2016 # the job expands them
  timeout 300 setpriv --reuid=nobody --regid=nogroup --clear-groups \
    sbatch --quiet --wait --fpga-fw=vadd --ib-sl=1 --output=out \
    --wrap='davit-example-vadd >&2 && echo "$DAVIT_FPGA_FW on SL $DAVIT_IB_SL"' || true
  cat out
  expect "the main job computes on its card" "vadd on SL 1" "$(tail -n 1 out)"
)

# run_main_job DAVIT
run_main_job() (
  "$1" sandbox up /tmp/box --load-time 100ms
  # shellcheck disable=SC2064 # $1 is gone by then
  trap "'$1' sandbox down /tmp/box" EXIT
  submit_main_job /tmp/box
)
