#!/bin/bash
# Stands before apt, dpkg and their kin on PATH. It gives them what they need when they are first used, so that a
# session that installs nothing pays nothing.
name=${0##*/} host=/run/reinsman/host cache=/tmp/.apt
shopt -s extglob

fail() {
  echo "$name: $1" >&2
  exit 100
}

# put FILE: writes standard input there, unless the agent has.
put() {
  [[ -e $1 ]] || { mkdir -p "${1%/*}" && cat >"$1"; }
}

# The host's own sources may hold passwords, and name mirrors that the network policy does not.
sources() {
  local VERSION_CODENAME UBUNTU_CODENAME DEBIAN_CODENAME suite
  # shellcheck source=/dev/null
  . /etc/os-release
  if [[ -n ${UBUNTU_CODENAME-} ]]; then
    local url=http://ports.ubuntu.com/ubuntu-ports key=/usr/share/keyrings/ubuntu-archive-keyring.gpg
    [[ $(/usr/bin/dpkg --print-architecture) != @(amd64|i386) ]] || url=http://archive.ubuntu.com/ubuntu
    for suite in "$UBUNTU_CODENAME"{,-updates,-security}; do
      echo "deb [signed-by=$key] $url $suite main restricted universe multiverse"
    done
  else
    local key=/usr/share/keyrings/debian-archive-keyring.gpg
    suite=${DEBIAN_CODENAME:-$VERSION_CODENAME}
    echo "deb [signed-by=$key] http://deb.debian.org/debian $suite main"
    echo "deb [signed-by=$key] http://deb.debian.org/debian $suite-updates main"
    echo "deb [signed-by=$key] http://deb.debian.org/debian-security $suite-security main"
  fi
}

prepare_etc() {
  local link file
  for link in /etc/* /etc/*/*; do
    [[ -L $link && $(readlink "$link") == "$host$link" ]] || continue
    rm -rf "$link.new"
    # What this user may not read is left out.
    cp -RP --preserve=mode,timestamps "$host$link" "$link.new" 2>/dev/null || true
    rm "$link" && mv "$link.new" "$link"
  done
  for file in passwd group; do
    awk -F: '!seen[$1]++' "/etc/$file" "/usr/share/base-passwd/$file.master" >"/etc/$file.new"
    mv "/etc/$file.new" "/etc/$file"
  done
  mkdir -p /etc/apt/{apt.conf,preferences,sources.list,trusted.gpg}.d /etc/{ld.so.conf,profile}.d /etc/default
  sources | put /etc/apt/sources.list
  put /etc/debconf.conf </usr/share/debconf/debconf.conf
  put /etc/adduser.conf </dev/null
  printf '%s required pam_permit.so\n' account auth password session | put /etc/pam.d/other
  put /etc/shells <<<$'/bin/sh\n/bin/bash'
  put /etc/login.defs <<<'MAIL_DIR /var/mail'
  put /etc/ld.so.conf <<<$'/usr/local/lib\ninclude /etc/ld.so.conf.d/*.conf'
  # No package starts a service here.
  rm -f /usr/sbin/policy-rc.d
  install /dev/stdin /usr/sbin/policy-rc.d <<<$'#!/bin/sh\nexit 101'
  put /etc/dpkg/dpkg.cfg <<<$'force-confdef\nforce-confold'
  put /etc/apt/apt.conf.d/00sandbox <<END
APT::Sandbox::User "root";
// Lists and archives stay out of the session's snapshots.
Dir::Cache "$cache";
Dir::State::Lists "$cache/lists";
Dir::Cache::srcpkgcache "";
Acquire::GzipIndexes "true";
Acquire::Languages "none";
Acquire::https::CaInfo "${SSL_CERT_FILE:-/etc/ssl/certs/ca-certificates.crt}";
DPkg::Pre-Install-Pkgs { "dpkg-own-files"; };
Dpkg::Use-Pty "false";
END
}

prepare_dpkg() {
  local new=/var/lib/dpkg.new old=$host/var/lib/dpkg
  mkdir -p /var/{backups,cache/debconf,lib/apt,lib/misc,log/apt,mail,spool}
  rm -rf $new
  mkdir -p $new/{info,triggers,updates}
  cp -R $old/{status,alternatives} $new
  cp $old/{arch,diversions} $new 2>/dev/null || true
  find $old/info -type f -exec ln -st $new/info {} +
  # Of the host's triggers only these can do their work here.
  cp $old/triggers/ldconfig $new/triggers 2>/dev/null || true
  grep -sE ' (fontconfig|libgdk-pixbuf.*|libglib2.*|shared-mime-info)(/noawait)?$' $old/triggers/File >$new/triggers/File || true
  touch $new/available $new/triggers/Unincorp
  rm -f /var/lib/dpkg && mv -T $new /var/lib/dpkg
}

# dpkg makes a hard link to each file that it replaces, which the kernel allows only to the file's owner.
own_files() {
  local archive file me
  me=$(stat -c %u /)
  while read -r archive; do
    /usr/bin/dpkg-query --listfiles "$(dpkg-deb --field "$archive" Package)" 2>/dev/null
  done | grep '^/[^.]' | xargs -rd '\n' stat -c '%u %A %n' 2>/dev/null | grep -v "^$me " | grep '^[0-9]* -' |
    while read -r _ _ file; do
      cp --preserve=mode,timestamps "$file" "$file.own" 2>/dev/null || : >"$file.own"
      mv "$file.own" "$file"
    done
  true
}

prepare() {
  [[ -w /usr/bin && -w /etc ]] ||
    fail "this server cannot give a sandbox a writable /usr. \`reinsman doctor\` tells its operator why"
  mkdir -p $cache/{archives,lists}/partial /run/lock
  [[ -d /var/lib/dpkg && ! -L /var/lib/dpkg ]] && return
  (
    set -e
    flock 9
    [[ -d /var/lib/dpkg && ! -L /var/lib/dpkg ]] || { prepare_etc; prepare_dpkg; }
  ) 9>/run/lock/first-apt
  # In a condition, `set -e` would not hold in there.
  # shellcheck disable=SC2181
  (($? == 0)) || fail "the package database could not be set up"
}

case "$name $* " in
  dpkg-own-files\ *) own_files; exit ;;
  dpkg*\ @(-i|--install|--unpack)\ *)
    prepare
    printf '%s\n' "$@" | grep '\.deb$' | own_files
    ;;
  dpkg*\ @(-r|--remove|-P|--purge|--configure|--add-architecture|--set-selections)\ *) prepare ;;
  dpkg*) ;;
  apt*\ update\ * | apt-mark* | update-alternatives*) prepare ;;
  *\ @(--version|--help)\ *) ;;
  *)
    prepare
    compgen -G "$cache/lists/*_Packages*" >/dev/null || /run/reinsman/hand as-root /usr/bin/apt-get -qq update >&2
    ;;
esac
exec /run/reinsman/hand as-root "/usr/bin/$name" "$@"
