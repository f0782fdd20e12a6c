# Mirai's network, trained whole. docs/mirai.md says how this differs from its authors' training.
task: {name: risk, head: additive}
architecture: {name: mirai}
inputs: {unit: exam, kinds: [ffdm, synthetic], views: [CC, MLO]}
preprocessing:
  size: [2048, 1664]
  decode_margin: null
  window: mirai
  resampler: pillow
  steps: [dark-air, heavier-right]
  storage: uint16
augmentation: {vertical_flip: true, rotation: 20}
training:
  epochs: 15
  batch_size: 8
  samples_at_once: 2
  class_shares: [1, 1]
  optimiser: adam
  learning_rate: 1.0e-4
  weight_decay: 5.0e-5
  monitor: c_mirai
  validation_samples: 10000

presets:
  frozen:
    architecture: {frozen: true}
    training: {batch_size: 64, samples_at_once: 64, learning_rate: 1.0e-3}
  small:
    architecture: {width: 8, depth: 2, hidden: 32, heads: 4, risk_factors: [], pretrained: false}
    preprocessing: {size: [96, 80]}
    augmentation: {rotation: 0, positioning: true}
    training:
      epochs: 6
      samples_per_epoch: 2400
      batch_size: 32
      samples_at_once: 32
      optimiser: adamw
      learning_rate: 2.0e-3
      encoder_rate: 5
      gradient_limit: 1.0
      weight_decay: 5.0e-2
      schedule: one-cycle
