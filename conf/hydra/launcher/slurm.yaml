# A Slurm job array. The command line overrides your profile, and that overrides this file.
_target_: audiotag.sweeps.slurm.Slurm
profile: null  # a YAML file of these keys; null: slurm.yaml in your audiotag config folder
partition: null
account: null
qos: null
constraint: null
gpus_per_node: null  # null: trainer.devices, or none with trainer.accelerator=cpu
cpus_per_task: 4
mem_gb: 16
timeout_min: 240
signal_delay_s: 120  # a job is requeued this long before its limit
max_num_timeout: 20  # and at most this often
array_parallelism: 256
setup: []  # shell lines to run first, such as "module load cuda"
additional_parameters: {}  # any other option of sbatch
wait: true  # false: return once the jobs are submitted
