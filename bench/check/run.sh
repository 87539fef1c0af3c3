#!/bin/bash
# Times `relink check` on a growing share of one link's objects, to show that the cost grows with the input.
# Usage: bench/check/run.sh RELINK ARGUMENTS, where the file ARGUMENTS holds a linker command line, a word a line.
set -euo pipefail
relink=$1
arguments=$2
scratch=$(mktemp -d)
trap 'rm -r "$scratch"' EXIT

echo "share  files  seconds  CPU seconds  peak MiB"
for every in 8 4 2 1; do
  awk -v every="$every" '!/\.o["'\'']?$/ || n++ % every == 0' "$arguments" > "$scratch/arguments"
  for _ in 1 2 3 4 5; do
    # Findings make the exit code 1.
    /usr/bin/time -q -a -o "$scratch/times.$every" -f '%e %U %S %M' \
      "$relink" check "@$scratch/arguments" > "$scratch/report" || [ $? = 1 ]
  done
  files=$(tail -n 1 "$scratch/report" | cut -d ' ' -f 2)
  sort -n "$scratch/times.$every" | awk -v every="$every" -v files="$files" \
    'NR == 3 { printf "1/%-4d %5d  %7.2f  %11.2f  %8d\n", every, files, $1, $2 + $3, $4 / 1024 }'
done
