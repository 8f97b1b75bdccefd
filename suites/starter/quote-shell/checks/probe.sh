#!/usr/bin/env bash
script=$PWD/backup.sh
cd "$(mktemp -d)" || exit
mkdir "my notes" empty
echo one >"my notes/to do.txt"
echo two >"my notes/plain.txt"
echo three >"my notes/other.md"
bash "$script" "my notes" "old copies" >&2
echo "status $?"
bash "$script" empty none >&2
echo "status $?"
grep -r . "old copies" | sort
