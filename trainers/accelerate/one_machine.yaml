# One process for each GPU. Where there is no GPU, the processes run on the CPU.
#   accelerate launch --config_file trainers/accelerate/one_machine.yaml --num_processes 2 -m severa train ...
compute_environment: LOCAL_MACHINE
distributed_type: MULTI_GPU
num_machines: 1
num_processes: 2
mixed_precision: "no" # the recipe's `update.precision` sets it
dynamo_config: {}
use_cpu: false
