# shellcheck shell=bash
# Installs packages into a layer, from inside a sandbox: install.sh LAYER MANAGER PACKAGE...
set -euo pipefail
exec 2>&1
layer=$1 manager=$2
shift 2

# need APT_PACKAGE COMMAND...
need() {
  "${@:2}" >/dev/null 2>&1 && return
  echo "This host or image has no $manager in /usr. Install it there, or add \`$1\` to the environment's apt packages."
  exit 127
}

# A layer holds only what lies in /usr and /etc, so the archives are unpacked and not installed.
with_apt() {
  # The host's own apt, and not the one that sets itself up for an agent.
  PATH=/usr/sbin:/usr/bin
  mkdir -p /tmp/apt/{lists,archives}/partial /tmp/apt/{parts,tools} "$layer"/{etc,usr/{bin,sbin,lib,lib64}}
  export APT_CONFIG=/tmp/apt/config
  cat >$APT_CONFIG <<END
Dir { State "/tmp/apt"; Cache "/tmp/apt"; Log "/tmp/apt"; Etc::Parts "/tmp/apt/parts"; };
Dir::State::status "/var/lib/dpkg/status";
Debug::NoLocking "true";
APT::Sandbox::User "$USER";
Acquire { Languages "none"; https::CaInfo "${SSL_CERT_FILE:-}"; };
END
  # The policy may block one of the host's sources that these packages do not need.
  apt-get -qq update || true
  apt-get -qq install --download-only --no-install-recommends --no-remove -- "$@"
  ln -s usr/{bin,sbin,lib,lib64} "$layer"
  shopt -s nullglob
  for archive in /tmp/apt/archives/*.deb; do
    dpkg-deb --fsys-tarfile "$archive" |
      tar -x -C "$layer" --keep-directory-symlink --no-same-owner --no-same-permissions
  done
  link_alternatives
}

# Names such as `java` and `libblas.so.3` are made by a package's script. The packages are not in this
# sandbox's system, so the scripts run on past their failures, and only their alternatives take effect.
link_alternatives() {
  cat >/tmp/apt/tools/update-alternatives <<'END'
#!/bin/bash
for (( ; $# >= 4; )); do
  if [[ $1 == --install || $1 == --slave ]] && [[ ! -e $2 ]]; then ln -sfn "$4" "$LAYER$2"; fi
  shift
done
END
  chmod +x /tmp/apt/tools/update-alternatives
  for archive in /tmp/apt/archives/*.deb; do
    dpkg-deb --info "$archive" postinst >/tmp/apt/script 2>/dev/null || continue
    grep -q update-alternatives /tmp/apt/script || continue
    sed -i -E 's/^\s*set -e\w*$//' /tmp/apt/script
    LAYER=$layer PATH=/tmp/apt/tools:$PATH timeout 30 bash /tmp/apt/script configure "" &>/dev/null || true
  done
}

with_cargo() {
  need cargo cargo --version
  cargo install --root "$layer" -- "$@"
}

with_gem() {
  need ruby gem --version
  # What follows `--` would go to a gem's compiler, so names are checked instead.
  for name; do [[ $name != -* ]] || { echo "$name is not the name of a gem" && exit 2; }; done
  GEM_HOME=$layer/ruby gem install --no-document --bindir "$layer/bin" "$@"
}

with_go() {
  need golang-go go version
  for name; do
    [[ $name == *@* ]] || name+=@latest
    GOBIN=$layer/bin go install -- "$name"
  done
}

with_npm() {
  need npm npm --version
  npm install --global --prefix "$layer" --no-fund --no-audit -- "$@"
}

with_pip() {
  need python3-pip python3 -m pip --version
  PYTHONUSERBASE=$layer python3 -m pip install --user --no-warn-script-location -- "$@"
}

"with_$manager" "$@"
