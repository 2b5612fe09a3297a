# One machine, a copy of the model on each GPU. Set the count with --num_processes.
#
#   accelerate launch --config_file configs/gpus.yaml -m phaedra_stack train-ar tokens --out model
compute_environment: LOCAL_MACHINE
distributed_type: MULTI_GPU
num_machines: 1
num_processes: 2
# The training commands choose the precision themselves.
mixed_precision: "no"
use_cpu: false
debug: false
