# The whole network on each woman's current visit alone.
extends: longimam-backbone
task: {fewest_visits: 1}
architecture: {name: longimam}
encoder_from: {recipe: longimam-backbone}
inputs: {unit: exam, views: [CC, MLO]}
training:
  epochs: 40
  samples_per_epoch: null
  batch_size: 8
  learning_rate: 1.0e-5
  weight_decay: 1.0e-4
  schedule: constant
  patience: 15
  min_gain: 1.0e-4
  validation_samples: null

presets:
  small:
    architecture: {depth: 3, hidden: 32}
    preprocessing: {size: [64, 48], working_size: [96, 72]}
    training: {epochs: 8, batch_size: 32, learning_rate: 1.0e-3}
  # The paper's variants. Its best, and the default, is neither.
  partial: {architecture: {frozen: true}, training: {augment_frozen: true}}
  cosine: {training: {schedule: cosine, learning_rate: 1.0e-4}}
