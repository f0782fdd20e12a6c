extends: lmv-net
task: {auxiliary_weight: 0.2}
architecture: {name: img-feat-align, frozen: true}
inputs: {unit: image, views: []}
training: {batch_size: 12, samples_at_once: 4, optimiser: adam, learning_rate: 1.0e-4, weight_decay: 1.0e-5}
