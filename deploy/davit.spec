# rpmbuild -bb davit.spec, with davit-VERSION.tar.gz from `git archive` among the sources.
#   --define 'cmake_flags FLAGS'  goes to CMake, such as -DSLURM_ROOT=/opt/slurm
#   --define 'prebuilt DIR'       packs a build tree that is ready, and needs no source

Name:           davit
Version:        0.2.0
Release:        1%{?dist}
Summary:        FPGAs and InfiniBand service levels in Slurm: command and manual
License:        Apache-2.0

%global packages davit davit-manager davit-agent davit-slurm libdavit-scr davit-rtc davit-sandbox
%global same() %1 = %{version}-%{release}
%global tree %{?prebuilt}%{!?prebuilt:build}
# Private libraries satisfy nobody else, and a site's Slurm, XRT or MPI may be in no package.
%global __provides_exclude_from ^%{_prefix}/lib/davit(-scr)?/
%global __requires_exclude ^lib(scr|slurm|xrt_.*|mpi)\\.so
%global __brp_check_rpaths %{nil}

%if %{defined prebuilt}
%global debug_package %{nil}
%else
Source0:        davit-%{version}.tar.gz
BuildRequires:  cmake >= 3.25, gcc-c++ >= 12, ninja-build, grpc-plugins, protobuf-compiler, scdoc
BuildRequires:  cli11-devel, expected-devel, json-devel, libfdt-devel, libuuid-devel
BuildRequires:  openmpi-devel, slurm-devel, sqlitecpp-devel
BuildRequires:  pkgconfig(cfitsio), pkgconfig(fmt), pkgconfig(grpc++), pkgconfig(libacl)
BuildRequires:  pkgconfig(libdrm), pkgconfig(libhwy), pkgconfig(libibmad), pkgconfig(libibumad)
BuildRequires:  pkgconfig(libibverbs), pkgconfig(libisal), pkgconfig(libsystemd)
BuildRequires:  pkgconfig(openblas), pkgconfig(openssl), pkgconfig(prometheus-cpp-pull)
BuildRequires:  pkgconfig(protobuf), pkgconfig(pugixml), pkgconfig(spdlog), pkgconfig(tomlplusplus)
%endif

%description
Davit makes FPGAs, InfiniBand service levels, checkpoints and real-time control
loops ordinary resources of a Slurm cluster.

%package manager
Summary:        Davit's manager
Requires:       %{same davit}
%description manager
davitd runs beside slurmctld and keeps the firmware catalog.

%package agent
Summary:        Davit's node agent
Requires:       %{same davit}
Requires:       nftables
%description agent
The daemon for compute and login nodes, which leases, programs and wipes cards.

%package slurm
Summary:        Davit's plugins for Slurm
Requires:       %{same davit}
%description slurm
The SPANK plugin and the job submit script. Rebuild them for each Slurm release.

%package -n libdavit-scr
Summary:        Multi-level checkpoint and restart library for MPI programs
%description -n libdavit-scr
A library with the C, Fortran and Python API of SCR, and its headers.

%package rtc
Summary:        Davit's real-time loop
Requires:       %{same davit}
%description rtc
"davit rtc" is the control loop of an adaptive optics system.

%package sandbox
Summary:        A private Slurm cluster with simulated cards
Requires:       %{same davit-agent}, %{same davit-manager}, %{same davit-rtc}
Requires:       %{same davit-slurm}, %{same libdavit-scr}
Requires:       ibsim, infiniband-diags, munge, opensm, slurm-slurmctld, slurm-slurmd
%description sandbox
"davit sandbox" runs real Slurm with simulated cards and fabric on one machine.

%if %{undefined prebuilt}
%prep
%autosetup

%build
%{?_openmpi_load}
cmake -G Ninja -S . -B build -DCMAKE_BUILD_TYPE=None -DDAVIT_TESTS=OFF -DCMAKE_UNITY_BUILD=ON \
  -DCMAKE_UNITY_BUILD_BATCH_SIZE=0 %{?cmake_flags}
cmake --build build %{?_smp_mflags}
%endif

%install
grep -qx 'CMAKE_PROJECT_VERSION:STATIC=%{version}' %{tree}/CMakeCache.txt
for package in %{packages}; do
  DESTDIR=%{buildroot} cmake --install %{tree} --prefix %{_prefix} --component $package >/dev/null
  # Each package owns Davit's folders above its files. Man pages get compressed later.
  awk '{ print $0 (/\/man\// ? "*" : "")
         while (sub(/\/[^\/]*$/, "") && /\/davit/) if (!seen[$0]++) print "%%dir " $0 }' \
    %{tree}/install_manifest_$package.txt >$package.files
done
mkdir -p %{buildroot}%{_sysconfdir}/davit

# Nothing is enabled or started, an upgrade restarts what runs, and the catalog is never deleted.
%preun manager
[ "$1" != 0 ] || systemctl disable --now davitd.service >/dev/null 2>&1 || :
%postun manager
[ "$1" = 0 ] || { systemctl daemon-reload && systemctl try-restart davitd.service; } >/dev/null 2>&1 || :

%preun agent
[ "$1" != 0 ] || systemctl disable --now davit-agent.service >/dev/null 2>&1 || :
%postun agent
[ "$1" != 0 ] || rm -rf /var/lib/davit-agent/closed
[ "$1" = 0 ] || { systemctl daemon-reload && systemctl try-restart davit-agent.service; } >/dev/null 2>&1 || :

%files -f davit.files
%dir %{_sysconfdir}/davit
%files manager -f davit-manager.files
%files agent -f davit-agent.files
%files slurm -f davit-slurm.files
%files -n libdavit-scr -f libdavit-scr.files
%files rtc -f davit-rtc.files
%files sandbox -f davit-sandbox.files
