# NOT RUN. Start it on every machine, with `--out` on a file system that they share:
#   accelerate launch --config_file trainers/accelerate/several_machines.yaml \
#     --main_process_ip ADDRESS --machine_rank N -m severa train ...
compute_environment: LOCAL_MACHINE
distributed_type: MULTI_GPU
num_machines: 2
num_processes: 16 # over all of the machines
main_process_port: 29500
rdzv_backend: static
same_network: true
mixed_precision: "no" # the recipe's `update.precision` sets it
dynamo_config: {}
use_cpu: false
