#!/bin/bash
# unchanged.sh [ROUNDS]: what `davit ckpt run` costs an XRT program. Run it in a guest:
#   DAVIT_VM_CARDS=u55c:256 ./dev vm -- tests/bench/ckpt/unchanged.sh
set -euo pipefail
if [[ -z ${SLURM_JOB_ID-} ]]; then
  davit fw add vadd /srv/firmware/vadd/*.xclbin --stateless >/dev/null
  cp "$0" /srv/work/unchanged.sh
  exec srun --chdir=/srv/work --fpga-fw=vadd ./unchanged.sh "$@" </dev/null
fi
rounds=${1:-5}

count_runs() {
  local start=$((EPOCHSECONDS + 6))
  card-loop "$DAVIT_FPGA_IMAGE" 1 measure $start >plain &
  davit ckpt run -- card-loop "$DAVIT_FPGA_IMAGE" 1 measure $start.1 >wrapped
  wait $!
  paste plain wrapped
}
# Also prints the time of one read of the buffers.
pause() { davit ckpt run --every $((4 + $1 / 25))s -- card-loop "$DAVIT_FPGA_IMAGE" "$1" pause; }

# Of the same program with as much memory, once it has closed its card.
bare_dump() {
  local start
  rm -rf ready images
  mkdir images
  setsid card-loop "$DAVIT_FPGA_IMAGE" "$1" close </dev/null >/dev/null 2>&1 &
  until [[ -e ready ]]; do sleep 0.5; done
  start=$EPOCHREALTIME
  criu dump --tree $! --images-dir images --leave-running -v0
  echo "$start $EPOCHREALTIME" | awk '{ print $2 - $1 }'
  kill $!
}

summary() {
  sort -g | awk -v name="$1" '{ all[NR] = $1 }
    END { printf "%s: %.2f (%.2f-%.2f)\n", name, all[int((NR + 1) / 2)], all[1], all[NR] }'
}

# CRIU keeps what it has learnt of the kernel, as it does under Davit.
bare_dump 1 >/dev/null
for ((round = 0; round < rounds; ++round)); do
  count_runs >>rates
  for mib in 20 200; do
    echo "$(pause $mib) $(bare_dump $mib)" >>pauses.$mib
  done
done
awk '{ print $2 / $1 }' rates | summary "kernel runs, with the wrapper / without"
for mib in 20 200; do
  awk '{ print $1 / ($2 + $3) }' pauses.$mib | summary "pause / (bare dump + one read), $mib MiB"
  awk '{ print $1 }' pauses.$mib | summary "  the pause in seconds"
done
paste pauses.20 pauses.200 | awk '{ print $4 / $1 }' | summary "pause at 200 MiB / at 20 MiB"
