# shellcheck shell=bash
# A sandbox without Davit, made to look like a site's cluster: each host has system folders of its
# own, into which real packages install. The caller has made namespaces, and sets $build and $here.
: "${build:?}" "${here:?}"

all_hosts=(head n1 n2 login)
top=$(mktemp -d /tmp/davit-page.XXXXXX)
box=$top/box work=$top/work
chmod 755 "$top"

sandbox() { "$build/bin/davit" sandbox "$1" "$box" "${@:2}"; }

# on HOST COMMAND
on() {
  local enter=(sandbox exec "$1" --)
  [[ $1 == n* ]] || enter=(nsenter --mount --uts --target "$(cut -d' ' -f1 "$box/run/host-$1.pid")")
  "${enter[@]}" env -u BASH_ENV -u SLURM_CONF -u DAVIT_CONFIG "PATH=$top/bin:/usr/sbin:/usr/bin" \
    "TOP=$top" "BUILD=$build" bash -c "cd $work && $2" </dev/null
}

give_own_folders() {
  local folder own=$top/hosts/$1
  for folder in etc usr var; do
    mkdir -p "$own"/{upper,scratch}/$folder
    on "$1" "mount -t overlay overlay /$folder \
      -o lowerdir=/$folder,upperdir=$own/upper/$folder,workdir=$own/scratch/$folder"
  done
  mkdir "$own"/upper/{root,run}
  on "$1" "set -e; mount --bind $own/upper/root /root; mount --bind $own/upper/run /run
    rm -rf /etc/slurm /etc/hosts; ln -s $box/etc /etc/slurm; cp $box/etc/hosts /etc
    echo 'APT::Get::Assume-Yes true;' >/etc/apt/apt.conf.d/yes
    echo force-unsafe-io >/etc/dpkg/dpkg.cfg.d/quick"
}

write_the_sites_files() {
  sed -i -E 's/,fpga:sim:2//; s/^GresTypes=.*/GresTypes=gpu/; /^PrologFlags/d
    s/ignore_prefer_validation,nohold_on_prolog_fail,//' "$box/etc/slurm.conf"
  echo 'JobSubmitPlugins=lua  # See job_submit.lua.' >>"$box/etc/slurm.conf"
  sed -i /fpga/d "$box/etc/gres.conf"
  cat >"$box/etc/job_submit.lua" <<'EOF'
function slurm_job_submit(job_desc, part_list, submit_uid)
  if job_desc.name == "miner" then return slurm.ERROR end
  job_desc.comment = "vetted"
  return slurm.SUCCESS
end

function slurm_job_modify(job_desc, job_rec, part_list, modify_uid)
  return slurm.SUCCESS
end

return slurm.SUCCESS
EOF
}

make_plain_cluster() {
  local daemon host
  ip link set lo up
  # getaddrinfo finds nothing while 127.0.0.1 is the only address.
  ip address add 127.0.0.2/8 dev lo
  trap 'sandbox down; rm -rf "$top"' EXIT
  sandbox up --without-davit --load-time 50ms >/dev/null
  for daemon in slurmctld slurmd:n1 slurmd:n2; do sandbox kill $daemon; done
  write_the_sites_files
  rm -r "${box:?}"/head/*
  echo "127.0.0.1 login" >>"$box/etc/hosts"

  mkdir -m 777 "$work"
  cp "$build"/packages/*.deb "$box/firmware/vadd.xclbin" "$work"
  cp -r "$here/stand-ins" "$top/bin"
  cp "$build/tests/card-probe" "$box/bin/davit-example-vadd" "$top/bin"
  unshare --mount --uts sh -c 'hostname login && exec sleep infinity' &
  echo $! >"$box/run/host-login.pid"
  eventually grep -qx sleep /proc/$!/comm
  for host in "${all_hosts[@]}"; do give_own_folders "$host"; done
  # As a shell's package would.
  for host in n1 n2; do
    on $host "mount -t tmpfs opt /opt && install -D $box/firmware/verify.xclbin \
      /opt/xilinx/xsa/sim/test/verify.xclbin"
  done
  for daemon in slurmctld slurmd:n1 slurmd:n2; do sandbox start $daemon; done
}

check_the_sites_own() {
  # shellcheck disable=SC2016 # the job expands it
  expect "$1, the site's feature, GPU and job_submit.lua work" "n2 vetted" "$(on login \
    'as_user timeout 100 srun -Q -C even --gres=gpu:1 sh -c \
      "test -e /dev/gpu0 && squeue -h -j \$SLURM_JOB_ID -o \"%N %k\""')"
  claim "$1, its job_submit.lua refuses" on login '! as_user sbatch -J miner --wrap : 2>/dev/null'
}

describe_cluster() {
  (cd "$box/etc" && sha256sum -- *)
  on head "scontrol show config | grep -vE '^(Configuration data|BOOT_TIME|NEXT_JOB_ID)'
    sinfo -hN -o '%N %f %b %G %E'"
  on n1 'getfacl -p /dev/dri/*'
  on n2 'getfacl -p /dev/dri/*'
}
