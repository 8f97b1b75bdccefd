#!/bin/bash
# A sandbox has one user, who can write to all of its root. So this only makes a command take itself for root.
while [[ $1 == -* ]]; do
  case $1 in
    --) shift && break ;;
    -u | --user) [[ $2 == root ]] && shift 2 && continue ;;
    -[EHSnkv]* | --preserve-env* | --set-home | --non-interactive) shift && continue ;;
    -i | -s) set -- bash ${2:+-c "${*:2}"} && break ;;
  esac
  echo "sudo: \`$1\` does not work in this sandbox, which has only one user. Run the command as it is" >&2
  exit 1
done
# Git trusts the repositories of the user that SUDO_UID names.
(($# == 0)) || SUDO_UID=$(stat -c %u /) exec /run/reinsman/hand as-root env "$@"
