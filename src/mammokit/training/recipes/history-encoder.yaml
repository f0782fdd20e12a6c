# `history` with its encoder unfrozen and one prior: a first stage, where no encoder is good enough.
task: {name: risk, head: discrete, by_breast: true}
architecture: {name: history, backbone: mirai-resnet18, frozen: false, coarsen: 4}
inputs:
  unit: exam
  kinds: [tomosynthesis, ffdm, synthetic, film]
  priors: 1
  covariates: [age, density]
preprocessing:
  working_size: [1280, 1024]
  size: [1024, 768]
  decode_margin: 1
  steps: [dark-air, upright, mask-breast, chest-wall-left, crop-to-breast, even-brightness]
augmentation: {per: breast, vertical_flip: true, positioning: true, slice_step: 3}
training:
  epochs: 10
  batch_size: 32
  samples_at_once: 8
  class_shares: [1, 1]
  learning_rate: 1.0e-3
  encoder_rate: 0.2
  weight_decay: 0.05
  gradient_limit: 1.0
  schedule: one-cycle
  keep: last
  validation_samples: 5000

presets:
  small:
    architecture: {width: 8, depth: 2, pretrained: false, coarsen: 1, signs: 16, hidden: 32}
    encoder_from: {recipe: mirai, views: [], kinds: [tomosynthesis, ffdm, synthetic, film]}
    preprocessing: {working_size: null, size: [96, 80], decode_margin: 2, shape: fit, window: mirai, steps: [dark-air, mask-breast, heavier-right]}
    training:
      epochs: 14
      samples_per_epoch: 2400
      samples_at_once: 32
      learning_rate: 4.0e-3
      encoder_rate: 2.5
      validation_samples: 200
