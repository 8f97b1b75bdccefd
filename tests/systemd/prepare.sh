#!/bin/sh
# Runs inside a new Debian image: lets root and an ordinary user log in over SSH, through QEMU's network.
set -eu
useradd --create-home --shell /bin/bash --password '*' user
for name in root user; do
  home=$(getent passwd $name | cut -d: -f6)
  install --directory --owner $name --mode 700 "$home/.ssh"
  install --owner $name --mode 600 /key.pub "$home/.ssh/authorized_keys"
done
printf '[Match]\nType=ether\n[Network]\nAddress=10.0.2.15/24\n' >/etc/systemd/network/qemu.network
systemctl enable systemd-networkd
echo debian >/etc/hostname
printf '127.0.0.1 localhost debian\n' >/etc/hosts
rm /key.pub /prepare.sh
