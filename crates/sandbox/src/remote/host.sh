# shellcheck shell=bash
# Keeps sandboxes on an SSH host: start NAME HAND_SIZE BWRAP_OPTION... | remove NAME | collect
#
# Each has a directory of its own, which a link called NAME leads to. The sandbox sees only `root` in it, and so
# can change neither the hand that is run from outside nor its socket.
set -eu
umask 077
mkdir -p ~/.cache/reinsman
cd ~/.cache/reinsman

erase() {
  if [[ ${1%.*} -ef $1 ]]; then rm -f "${1%.*}"; fi
  chmod -R u+rwX "$1" 2>/dev/null || true
  rm -rf "$1"
}

# After a restart of the host, the id may be another process's.
pid_of() {
  local pid
  read -r pid 2>/dev/null <"$1/pid" && [[ /proc/$pid/cwd -ef $1 ]] && echo "$pid"
}

remove() {
  local pid
  if pid=$(pid_of "$1"); then kill -9 "$pid" || true; fi
  rm -f "$1"
}

collect() {
  local dir
  for dir in $(find . -maxdepth 1 -type d -name 'reinsman-*' -mmin +10); do
    pid_of "$dir" >/dev/null || erase "$dir"
  done
}

start() {
  local name=$1 size=$2 dir
  shift 2
  # A trial says here why bubblewrap fails. The real one has nobody to tell.
  bwrap "$@" true </dev/null
  remove "$name"
  dir=$(mktemp -d "$name.XXXXXXXX")
  mkdir -p "$dir"/root/{etc,tmp,var}
  ln -s ../tmp "$dir/root/var/tmp"
  printf 'agent:x:%s:%s::/home/agent:/bin/bash\n' "$(id -u)" "$(id -g)" >"$dir/root/etc/passwd"
  printf 'agent:x:%s:\n' "$(id -g)" >"$dir/root/etc/group"
  printf '127.0.0.1 localhost sandbox\n::1 localhost\n' >"$dir/root/etc/hosts"
  if [[ -x /usr/bin/git-lfs || -x /usr/local/bin/git-lfs ]]; then
    GIT_CONFIG_GLOBAL=$PWD/$dir/root/etc/gitconfig git lfs install --skip-repo </dev/null &>/dev/null || true
  fi
  head -c "$size" >"$dir/hand"
  chmod +x "$dir/hand"
  ln -sfn "$dir" "$name"
  set -m
  (
    trap '' HUP
    (
      cd "$dir"
      echo $BASHPID >pid
      umask 022
      trap - HUP
      exec env -i ./hand listen socket "$(command -v bwrap)" --bind root / "$@" \
        --ro-bind hand /run/reinsman/hand --chdir / /run/reinsman/hand serve
    ) || true
    erase "$dir"
  ) </dev/null &>/dev/null &
  cd "$dir"
  exec ./hand relay socket 30
}

"$@"
