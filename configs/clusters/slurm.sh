#!/bin/bash
#SBATCH --job-name=acnn-ray
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=16
#SBATCH --mem-per-cpu=2G
#SBATCH --time=04:00:00
#SBATCH --requeue
#
# One acnn-ray command on a Ray cluster that lasts as long as the allocation. With acnn-ray's
# environment active and on a shared file system:
#   sbatch [--gpus-per-node=4] configs/clusters/slurm.sh run paper --out /shared/paper
# A job that is requeued, or submitted again, continues where it stopped.
set -euo pipefail

RAY_AUTH_TOKEN=$(python -c 'import secrets; print(secrets.token_hex(32))')
export RAY_AUTH_TOKEN RAY_AUTH_MODE=token
export RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=off://
export RAY_TMPDIR=${RAY_TMPDIR:-/tmp/ray-$SLURM_JOB_ID} # short and local: Ray's sockets go there

# This script runs on the first node. The port differs between jobs that share that node.
mapfile -t nodes < <(scontrol show hostnames "$SLURM_JOB_NODELIST")
port=$((20000 + SLURM_JOB_ID % 10000))
address=${nodes[0]}:$port

start_ray() {
  local node=$1
  shift
  # Left alone, Ray would count all of a node's cores and size its store by all of its memory.
  srun --nodes=1 --ntasks=1 --nodelist="$node" --cpus-per-task="$SLURM_CPUS_PER_TASK" \
    ray start --block --num-cpus="$SLURM_CPUS_PER_TASK" \
    --object-store-memory=$((SLURM_CPUS_PER_TASK * 300000000)) \
    --min-worker-port=0 --max-worker-port=0 "$@" &
}

wait_for_nodes() {
  timeout 600 python - "$address" "$1" <<'PYTHON'
import sys, time, ray

while not ray.is_initialized():
    try:
        ray.init(address=sys.argv[1], logging_level="ERROR")
    except ConnectionError:
        time.sleep(2)
while sum(node["Alive"] for node in ray.nodes()) < int(sys.argv[2]):
    time.sleep(2)
PYTHON
}

# Ray Train needs the dashboard to free the workers of a trial that is stopped early.
start_ray "${nodes[0]}" --head --port="$port" --dashboard-host=127.0.0.1 --dashboard-port=$((port + 1))
wait_for_nodes 1
for node in "${nodes[@]:1}"; do
  start_ray "$node" --address="$address"
done
wait_for_nodes "${#nodes[@]}"

# Its status is the job's. Slurm ends Ray with the job.
RAY_ADDRESS=$address python -m acnn_ray "$@"
