# docs/lmv-net.md lists where the paper and its code differ.
task: {name: risk, head: additive, auxiliary_weight: 1}
architecture: {name: lmv-net}
registration_from: {recipe: mammoregnet}
inputs: {unit: breast, kinds: [ffdm, synthetic], views: [CC, MLO], priors: 1, all_priors: true}
preprocessing:
  size: [2048, 1664]
  shape: fit
  window: mirai
  steps: [dark-air, mask-breast, heavier-right]
augmentation: {horizontal_flip: true, shift: 0.05, zoom: 0.1, brightness: 0.4, contrast: 0.4, gamma: 0.2, chance: 0.5}
training:
  epochs: 30
  batch_size: 32
  samples_at_once: 1
  learning_rate: 5.0e-5
  encoder_rate: 0.1
  weight_decay: 1.0e-4
  schedule: plateau
  warm_up: 5000
  monitor: c_mirai
  patience: 15

presets:
  small:
    architecture: {width: 8, depth: 2, pretrained: false, frozen: false, dropout: 0}
    registration_from: {size: [32, 32]}
    preprocessing: {size: [96, 80]}
    augmentation: {per: breast, vertical_flip: true, brightness: 0.1, contrast: 0, gamma: 0}
    training:
      epochs: 4
      samples_per_epoch: 2400
      samples_at_once: 32
      class_shares: [1, 1]
      optimiser: adamw
      learning_rate: 6.0e-3
      encoder_rate: 1
      weight_decay: 5.0e-2
      schedule: one-cycle
      warm_up: 0
      gradient_limit: 1.0
      validation_samples: 800
  released-code:
    architecture: {difference: absolute, joined_prior: unaligned, feed_forward: 2}
  # The paper's ablations, (i) to (vii).
  current-repeated: {architecture: {prior: repeated}}
  zero-padded: {architecture: {prior: zeros}}
  one-view: {architecture: {branches: [CC]}}
  same-view: {architecture: {branches: [CC, CC]}}
  no-attention: {architecture: {attention: false}}
  fused-only: {task: {auxiliary_weight: 0}}
  frozen: {architecture: {frozen: true}}
