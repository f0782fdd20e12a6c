# What the subgroup audit's paper says of its closed product. The rest is ours: docs/detector.md.
task: {name: detection, of_views: max}
architecture: {name: detector, backbone: resnet34.tv_in1k, stages: [3, 4]}
inputs: {unit: image, kinds: [tomosynthesis, ffdm, synthetic, film]}
preprocessing:
  working_size: [1280, 1024]
  size: [1024, 640]
  decode_margin: 1
  steps: [dark-air, mask-breast, chest-wall-left, crop-to-breast, even-brightness]
augmentation: {vertical_flip: true, positioning: true, exposure: true, slice_step: 3}
training:
  epochs: 15
  batch_size: 16
  samples_at_once: 4
  class_shares: [1, 1]
  learning_rate: 1.0e-3
  encoder_rate: 0.2
  weight_decay: 0.05
  gradient_limit: 2.0
  schedule: one-cycle
  monitor: auc
  validation_samples: 10000

presets:
  # For a thousand or so 2D images and a processor.
  flat:
    architecture: {stages: [2, 3], hidden: 64}
    preprocessing: {working_size: [640, 640], size: [384, 256]}
    augmentation: {vendor_processing: 0.3}
    training: {epochs: 8, batch_size: 8, samples_at_once: 8, keep: last}
  small:
    architecture: {backbone: mirai-resnet18, stages: [], width: 8, depth: 2, hidden: 16, pretrained: false}
    preprocessing: {working_size: null, size: [160, 128], steps: [chest-wall-left]}
    augmentation: {exposure: false, slice_step: 2}
    training:
      epochs: 4
      samples_per_epoch: 1600
      samples_at_once: 16
      learning_rate: 3.0e-3
      encoder_rate: 2
      validation_samples: 1000
