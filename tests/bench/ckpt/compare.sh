#!/bin/bash
# Measures how long checkpoints block four ranks that pose as four nodes. Run it as root.
# See docs/checkpoints.md.
set -euo pipefail
if (($# < 3)); then
  echo "Usage: $0 BUILD_DIR PEER_DIR MIB [SCHEME...]" >&2
  echo "PEER_DIR holds LLNL's libscr.so. With - for it, only the ranks' own engine runs." >&2
  echo "\$CACHE (/dev/shm) and \$COUNT (10) are the caches' file system and the checkpoints." >&2
  exit 2
fi
build=$(realpath "$1") peer=$2 size=$3 count=${COUNT:-10}
shift 3
(($# > 0)) || set -- SINGLE PARTNER XOR RS
bench=$build/tests/ckpt-bench
work=$(mktemp -d)
nodes=$(mktemp -d -p "${CACHE:-/dev/shm}")
trap '[[ ! -d $work/box ]] || "$build/bin/davit" sandbox down "$work/box" >/dev/null
      rm -rf "$work" "$nodes"' EXIT
trap 'exit 1' INT TERM
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_mpi_yield_when_idle=1
export LD_PRELOAD=$build/lib/davit/davit-sim-loopback.so OMPI_MCA_oob_tcp_if_include=lo
export SCR_CACHE_BYPASS=0 SCR_FLUSH=0 SCR_SET_FAILURES=2 SCR_USER_NAME=root

fresh_start() {
  rm -rf "${nodes:?}"/* "$work/prefix"
  mkdir -p "$nodes"/{0,1,2,3} "$work/prefix" "$work/cache"
  cd "$work/prefix"
}

# Each rank gets a host name and a cache of its own, and MPI still goes through shared memory.
on_four_nodes() {
  # shellcheck disable=SC2016
  SCR_JOB_ID=1 SCR_CACHE_BASE=$work/cache SCR_CNTL_BASE=$work/cache NODES=$nodes \
    mpirun --oversubscribe -n 4 --mca btl self,vader unshare --uts --mount sh -c \
    'hostname "n$PMIX_RANK" && mount --bind "$NODES/$PMIX_RANK" "$SCR_CACHE_BASE" && exec "$@"' \
    sh "$bench" "$@"
}

under_mpirun() {
  fresh_start
  on_four_nodes write "$size" "$count" "$1"
  rm -rf "$nodes"/1/*
  on_four_nodes restore "$size" "$count" || [[ $SCR_COPY_TYPE == SINGLE ]]
}

with_agents() (
  fresh_start
  # shellcheck disable=SC1091
  . "$work/box/env"
  SCR_DEBUG=1 SCR_CACHE_BASE=/dev/shm OMPI_MCA_btl=self,tcp OMPI_MCA_btl_tcp_if_include=lo \
    salloc --quiet -N 4 sh -ec "
      srun --mpi=pmix $bench write $size $count $1
      srun -N 1 -n 1 -w n2 sh -c 'rm -r /dev/shm/davit-ckpt.0'
      srun --mpi=pmix $bench restore $size $count" || [[ $SCR_COPY_TYPE == SINGLE ]]
)

# Leaves the blocked time in $blocked.
measure() {
  local label=$1
  shift
  "$@" >"$work/out" 2>&1 || { cat "$work/out" >&2 && exit 1; }
  blocked=$(awk '$1 == "write" { print $2 }' "$work/out")
  awk -v scheme="$SCR_COPY_TYPE" -v label="$label" -v peer="${peer_blocked:-$blocked}" '
    $1 == "write" { blocked = $2; plain = $3; own = $5 }
    $1 == "restore" { restore = sprintf("%.3f", $2) }
    $1 == "write" || $1 == "restore" { if ($4 > memory) memory = $4 }
    / was protected / { waited += $5 / 1000; ++protected }
    END {
      printf "%-8s %-7s %6.3f %6.3f %8.3f %7.2f %7.2f %6.2f %10s %8s %5.1f\n", scheme, label,
        plain, own, blocked, blocked / plain, blocked / own, blocked / peer,
        protected ? sprintf("%.3f", waited / protected) : "-", restore ? restore : "-", memory
    }' "$work/out"
}

[[ $peer == - ]] || "$build/bin/davit" sandbox up "$work/box" --nodes 4 --cards 0 >/dev/null
echo "SCHEME   LIBRARY  PLAIN  WRITE  BLOCKED  /PLAIN  /WRITE  /PEER  PROTECTED  RESTORE   MIB"
for scheme; do
  export SCR_COPY_TYPE=$scheme
  peer_blocked=
  if [[ $peer != - ]]; then
    LD_LIBRARY_PATH=$peer measure llnl under_mpirun -1
    peer_blocked=$blocked
  fi
  measure ranks under_mpirun "${peer_blocked:-0}"
  [[ $peer == - ]] || measure agents with_agents "$peer_blocked"
done
