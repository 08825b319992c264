compute_environment: LOCAL_MACHINE
distributed_type: "NO"
num_processes: 1
mixed_precision: bf16  # fp16 on cards older than Ampere
