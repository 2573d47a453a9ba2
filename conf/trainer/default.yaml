# Arguments of Lightning's Trainer. Add others with +trainer.NAME=VALUE.
max_epochs: 20
accelerator: auto  # a CUDA device if there is one, else the CPU
devices: 1
precision: auto  # bf16-mixed where the hardware is fast at it, else 32-true
accumulate_grad_batches: 1  # splits each batch of recipe.batch_size into this many pieces
gradient_clip_val: null
limit_train_batches: null
