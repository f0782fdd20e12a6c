# Aligns a prior with the current image. With `priors: 0` it learns from made-up priors instead.
task: {name: registration}
architecture: {name: mammoregnet}
inputs: {unit: image, priors: 1, all_priors: true}
preprocessing:
  working_size: [1024, 832]
  size: [1024, 512]
  shape: fit
  window: mirai
  steps: [dark-air, mask-breast, heavier-right]
augmentation: {horizontal_flip: true}
training:
  epochs: 100
  samples_per_epoch: 1500
  batch_size: 20
  samples_at_once: 4
  optimiser: adam
  learning_rate: 1.0e-4
  weight_decay: 1.0e-6
  monitor: correlation
  own_validation: true
  validation_samples: 500
  recalibrate: false
  mixed_precision: false

presets:
  small:
    architecture: {width: 4, swin_layers: 2}
    preprocessing: {working_size: [96, 80], size: [48, 48]}
    training:
      epochs: 4
      samples_per_epoch: 1200
      batch_size: 8
      samples_at_once: 32
      learning_rate: 4.0e-3
      schedule: one-cycle
      gradient_limit: 1.0
      validation_samples: 200
