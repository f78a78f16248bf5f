#!/bin/bash
# Measures how long checkpoints block four ranks that pose as four nodes, beside LLNL's SCR. Run it
# as root. See docs/checkpoints.md.
set -euo pipefail
if (($# < 3)); then
  echo "Usage: $0 BUILD_DIR PEER_DIR MIB [PARTNER|XOR|RS|DEFAULT]..." >&2
  echo "PEER_DIR holds LLNL's libscr.so. \$ROUNDS is 5, and \$TMPDIR should be on a disk." >&2
  exit 2
fi
build=$(realpath "$1") peer=$2 size=$3 count=4
shift 3
(($# > 0)) || set -- PARTNER XOR RS DEFAULT
bench=$build/tests/ckpt-bench
work=$(mktemp -d)
shm=$(mktemp -d -p /dev/shm)
huge=$work/huge
mkdir "$huge" "$work/cache" "$work/disk"
trap '[[ ! -d $work/box ]] || "$build/bin/davit" sandbox down "$work/box" >/dev/null
      umount "$huge"
      rm -rf "$work" "$shm"' EXIT
trap 'exit 1' INT TERM
mount -t tmpfs -o huge=within_size huge "$huge"
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_mpi_yield_when_idle=1
export LD_PRELOAD=$build/lib/davit/davit-sim-loopback.so OMPI_MCA_oob_tcp_if_include=lo
export OMPI_MCA_pml=ob1 SCR_USER_NAME=root

# Each rank gets a host name and a cache of its own, and MPI still goes through shared memory.
on_four_nodes() {
  # shellcheck disable=SC2016
  SCR_JOB_ID=1 SCR_CNTL_BASE=$work/cache \
    mpirun --oversubscribe -n 4 --mca btl self,vader unshare --uts --mount sh -c \
    'hostname "n$PMIX_RANK" && mount --bind "$0/$PMIX_RANK" "$SCR_CNTL_BASE" && exec "$@"' \
    "$1" "$bench" "${@:2}"
}

# The first round also loses a node, and restores the last checkpoint.
cached_in() {
  mkdir "$1"/{0,1,2,3}
  export SCR_CACHE_BASE=$work/cache
  on_four_nodes "$1" write "$size" "$count" 0
  ((round == 0)) || return 0
  rm -r "${1:?}"/1/*
  on_four_nodes "$1" restore "$size" "$count"
}

# The workers get as long for a checkpoint as SCR has blocked.
with_agents() {
  # shellcheck disable=SC1091
  . "$work/box/env"
  OMPI_MCA_btl=self,tcp OMPI_MCA_btl_tcp_if_include=lo salloc --quiet -N 4 sh -ec "
    srun --mpi=pmix $bench write $size $count $peer_blocked
    if [ $round = 0 ]; then
      srun -N 1 -n 1 -w n2 rm -r $work/box/run/davit/cache/davit-ckpt.0
      srun --mpi=pmix $bench restore $size $count
    fi
    srun rm -rf $work/box/run/davit/cache/davit-ckpt.0"
}

in_prefix() {
  mkdir "$shm"/{0,1,2,3} "$1/prefix"
  cd "$1/prefix"
  on_four_nodes "$shm" write "$size" "$count" 0
}

# Runs a command, and records its times beside the blocked time of the last run of SCR.
measure() {
  local label=$1 blocked writing
  shift
  (cd "$work/disk" && "$@") >"$work/out" 2>&1 || { cat "$work/out" >&2 && exit 1; }
  find "$shm" "$huge" "$work/disk" -mindepth 1 -delete
  read -r _ blocked writing _ < <(grep '^write ' "$work/out")
  [[ $label != scr ]] || peer_blocked=$blocked
  echo "$row $label $blocked $writing $peer_blocked" >>"$work/times"
}

compare_scheme() (
  row=$1
  export SCR_COPY_TYPE=$1 SCR_CACHE_BYPASS=0 SCR_FLUSH=0 SCR_SET_FAILURES=2
  # SCR's threads make this scheme faster, and XOR slower.
  [[ $1 != RS ]] || export REDSET_ENCODE=PTHREADS
  LD_LIBRARY_PATH=$peer measure scr cached_in "$shm"
  measure ranks cached_in "$shm"
  LD_LIBRARY_PATH=$peer measure scr-huge cached_in "$huge"
  measure agents with_agents
)

compare_defaults() {
  row=DEFAULT,$1
  LD_LIBRARY_PATH=$peer measure scr in_prefix "$2"
  measure ranks in_prefix "$2"
}

# The median, least and greatest of an awk expression over the rounds of one line of the table.
spread() {
  awk -v row="$row" -v label="$label" "\$1 == row && \$2 == label { print $1 }" "$work/times" |
    sort -g | awk -v as="$2" '{ all[NR] = $1 } END { printf as, all[int((NR + 1) / 2)], all[1], all[NR] }'
}

[[ $* == DEFAULT ]] || "$build/bin/davit" sandbox up "$work/box" --nodes 4 --cards 0 >/dev/null
for ((round = 0; round < ${ROUNDS:-5}; ++round)); do
  for scheme; do
    if [[ $scheme == DEFAULT ]]; then
      compare_defaults shm "$shm"
      compare_defaults disk "$work/disk"
      BENCH_FSYNC=1 compare_defaults fsync "$work/disk"
    else
      compare_scheme "$scheme"
    fi
  done
done

echo "SETTING        LIBRARY   WRITE_S  BLOCKED_S  OF_SCR  RANGE"
# shellcheck disable=SC2016
awk '!seen[$1, $2]++ { print $1, $2 }' "$work/times" | while read -r row label; do
  printf '%-14s %-9s' "$row" "$label"
  spread '$4' '%8.3f'
  spread '$3' '%11.3f'
  spread '$3 / $5' '%8.2f  %.2f-%.2f\n'
done
