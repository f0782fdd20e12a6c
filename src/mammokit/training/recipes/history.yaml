# Our own model, for every woman: docs/history.md.
task: {name: risk, head: discrete, by_breast: true}
architecture: {name: history, backbone: vit_small_patch14_dinov2.lvd142m, coarsen: 4}
inputs:
  unit: exam
  kinds: [tomosynthesis, ffdm, synthetic, film]
  priors: 16
  covariates: [age, density]
preprocessing:
  working_size: [1120, 896]
  size: [672, 448]
  decode_margin: 1
  steps: [dark-air, upright, mask-breast, chest-wall-left, crop-to-breast, even-brightness]
training:
  epochs: 20
  patience: 4
  batch_size: 256
  samples_at_once: 64
  learning_rate: 2.0e-3
  weight_decay: 0.05
  gradient_limit: 1.0
  schedule: cosine
  validation_samples: 20000

presets:
  aligned:
    registration_from: {recipe: mammoregnet}
  small:
    architecture: {backbone: mirai-resnet18, width: 8, depth: 2, pretrained: false, coarsen: 1, signs: 16, hidden: 32}
    start_from: {recipe: history-encoder}
    preprocessing: {working_size: null, size: [96, 80], decode_margin: 2, shape: fit, window: mirai, steps: [dark-air, mask-breast, heavier-right]}
    training:
      epochs: 1
      batch_size: 64
      learning_rate: 2.0e-3
      schedule: one-cycle
      validation_samples: 500
