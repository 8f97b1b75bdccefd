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

# Installs into this sandbox's own root, so that the packages' scripts run, and takes what changed in /usr and /etc.
with_apt() {
  mkdir -p /tmp/apt/{lists,archives}/partial "$layer"/{etc,usr/{bin,sbin,lib,lib64}}
  ln -s usr/{bin,sbin,lib,lib64} "$layer"
  # The host's own sources count, and not those that an agent gets.
  touch /etc/apt/sources.list 2>/dev/null || true
  local options=(--quiet --yes --no-install-recommends --no-remove -o Dir::Cache=/tmp/apt -o Dir::State::Lists=/tmp/apt/lists
    -o Debug::NoLocking=true -o APT::Sandbox::User="$USER" -o Acquire::Languages=none
    -o Acquire::https::CaInfo="${SSL_CERT_FILE:-}" -o APT::Keep-Downloaded-Packages=true)
  # The policy may block one of the host's sources that these packages do not need.
  /usr/bin/apt-get "${options[@]}" -qq update || true
  /usr/bin/apt-get "${options[@]}" install --download-only -- "$@"
  # The first use of apt changes files too.
  if apt-mark showhold && touch /tmp/began && apt-get "${options[@]}" install -- "$@"; then
    take_changes
  else
    # A script has failed, or this machine cannot give a sandbox a writable /usr. Most programs work without them.
    shopt -s nullglob
    for archive in /tmp/apt/archives/*.deb; do
      dpkg-deb --fsys-tarfile "$archive" |
        tar -x -C "$layer" --keep-directory-symlink --no-same-owner --no-same-permissions
    done
    [[ ! -e /tmp/began ]] || take_changes
  fi
}

take_changes() {
  find /usr /etc -cnewer /tmp/began -readable -print0 -o -cnewer /tmp/began -type l -print0 >/tmp/changed || true
  tar -c --null --no-recursion -T /tmp/changed 2>/dev/null |
    tar -x -C "$layer" --keep-directory-symlink --no-same-owner --no-same-permissions
  # A session has the host's /etc/alternatives, so names such as `java` must not lead through that.
  find "$layer/usr" -lname '/etc/alternatives/*' -print0 | while read -rd '' link; do
    ln -sfn "$(readlink "$(readlink "$link")")" "$link" || true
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
