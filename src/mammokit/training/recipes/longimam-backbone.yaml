# The paper's backbone started from private weights. Ours learns each breast's cancer label.
task: {name: detection}
architecture: {name: classifier, backbone: longimam-cnn, width: 8, image_pooling: max, pretrained: false}
inputs: {unit: breast}
preprocessing:
  size: [576, 416]
  shape: fit-height
  steps: [dark-air, mask-breast, chest-wall-left]
augmentation: {per: breast, one_of: true, horizontal_flip: true, rotation: 10, shift: 0.05, brightness: 0.05, contrast: 0.1}
training:
  epochs: 20
  samples_per_epoch: 50000
  batch_size: 32
  class_shares: [3, 1]
  learning_rate: 1.0e-3
  weight_decay: 1.0e-2
  schedule: one-cycle
  balance_validation: true
  validation_samples: 8000
  recalibrate: false

presets:
  small:
    architecture: {depth: 3}
    preprocessing: {size: [64, 48], working_size: [96, 72]}
    training: {epochs: 4, samples_per_epoch: 2400, learning_rate: 5.0e-3, validation_samples: 1000}
