#!/usr/bin/env bash
# Answers one what-if in each task of a job array, into weir-JOB/LINE.json.
#
#   printf '%s\n' '--streams 1' '--streams 2' "--graph --scale 'kernel:gemm *=0.5'" >changes.txt
#   sbatch --array 1-3 sweep.sbatch simulate train.sqlite changes.txt
#   sbatch --array 1-3 --gpus 1 sweep.sbatch replay train.sqlite changes.txt
#
# Task N takes the changes on line N, where quotes group words and nothing is expanded.
#SBATCH --job-name=weir-sweep
set -euo pipefail

engine=${1:?name simulate or replay} trace=${2:?name a trace} list=${3:?name a file of changes}
line=${SLURM_ARRAY_TASK_ID:?submit this with sbatch --array}
changes=$(awk -v line="$line" 'NR == line' "$list")
: "${changes:?$list has no changes on line $line}"

result=weir-$SLURM_ARRAY_JOB_ID/$line.json
mkdir -p "${result%/*}"
trap 'rm -f "$result.part"' EXIT
changes=$(xargs printf '%s\n' <<<"$changes")
mapfile -t words <<<"$changes"

# A finding, such as a failed --verify, is an answer too.
status=0
weir "$engine" --json "$trace" "${words[@]}" >"$result.part" || status=$?
((status > 1)) || mv "$result.part" "$result"
exit "$status"
