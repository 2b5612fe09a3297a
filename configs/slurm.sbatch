#!/bin/bash
# Any training command on several machines, whose output folder all of them share:
#
#   sbatch configs/slurm.sbatch train-tokenizer --config configs/pdegym.yaml --out phaedra-4x4
#
# Submit it again to go on after the time limit. A kill costs the two minutes since a checkpoint.
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --gpus-per-node=4
#SBATCH --cpus-per-task=16
#SBATCH --time=24:00:00
#SBATCH --requeue
set -euo pipefail

MAIN_HOST=$(scontrol show hostnames "$SLURM_JOB_NODELIST" | head -n 1)
export MAIN_HOST
# In single quotes, so that each machine fills in its own number.
srun bash -c 'exec accelerate launch --config_file "${ACCELERATE_CONFIG:-configs/gpus.yaml}" \
    --num_machines "$SLURM_NNODES" --machine_rank "$SLURM_NODEID" \
    --num_processes "$((SLURM_NNODES * SLURM_GPUS_ON_NODE))" \
    --main_process_ip "$MAIN_HOST" --main_process_port "${MAIN_PORT:-29500}" \
    -m phaedra_stack "$@" --resume' phaedra "$@"
