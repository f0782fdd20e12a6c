# The tomosynthesis paper's best variant, its model 3. Its authors' later code gives the training.
task: {name: risk, head: softplus, least_follow_up: 1, washout: 0.5}
architecture: {name: dbt-risk}
inputs: {unit: exam, kinds: [tomosynthesis], views: [CC, MLO]}
preprocessing:
  size: [518, 518]
  decode_margin: null
  steps: [upright, hung]
  storage: uint16
training:
  epochs: 100
  patience: 10
  batch_size: 64
  samples_at_once: 64
  class_shares: [1, 1]
  balance_validation: true
  learning_rate: 1.0e-4
  weight_decay: 1.0e-4
  schedule: cosine
  precision: auto

presets:
  small:
    architecture: {backbone: vit_small_patch14_dinov2.lvd142m, stages: [4], normalise: true, standardise: true}
    preprocessing: {working_size: [256, 204], size: [182, 112], steps: [upright, chest-wall-left, crop-to-breast]}
    training: {epochs: 30, patience: null, keep: last, learning_rate: 3.0e-4, weight_decay: 10}
