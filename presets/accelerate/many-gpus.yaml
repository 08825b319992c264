# A whole copy of the model on each GPU. Pass --num_processes for another count.
compute_environment: LOCAL_MACHINE
distributed_type: MULTI_GPU
num_processes: 8
mixed_precision: bf16
