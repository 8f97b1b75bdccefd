#!/usr/bin/env bash
# backup.sh FROM TO: copies each FROM/NAME.txt to TO/NAME.txt.bak.
set -e
mkdir -p $2
for file in $1/*.txt; do
    cp $file $2/$(basename $file).bak
done
