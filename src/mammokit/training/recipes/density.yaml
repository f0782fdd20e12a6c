# The multisite density model. docs/density.md says which settings the paper states.
task: {name: density}
architecture: {name: classifier, backbone: preact-resnet34}
inputs: {unit: image, kinds: [ffdm, synthetic, film]}
preprocessing:
  size: [416, 320]
  steps: [dark-air]
augmentation: {horizontal_flip: true, vertical_flip: true}
training:
  epochs: 100
  samples_per_epoch: 100000
  batch_size: 256
  class_shares: [1, 4, 4, 1]
  optimiser: adam
  learning_rate: 1.0e-4
  weight_decay: 1.0e-3
  validation_samples: 25000

presets:
  small:
    architecture: {width: 8, groups: 4}
    preprocessing: {size: [80, 64]}
    training:
      epochs: 10
      batch_size: 32
      optimiser: adamw
      learning_rate: 1.5e-3
      weight_decay: 1.0e-2
      schedule: one-cycle
