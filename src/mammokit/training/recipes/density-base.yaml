# The built-in model, which is trained on scanned film and has to work on digital mammograms.
task: {name: density, label_spread: 0.5}
architecture: {name: classifier, backbone: mobilenetv3_large_100.ra_in1k, stages: [3, 4]}
inputs: {unit: image, kinds: [ffdm, synthetic, film]}
preprocessing:
  working_size: [512, 512]
  size: [320, 224]
  steps: [dark-air, mask-breast, chest-wall-left, crop-to-breast, even-brightness]
augmentation: {vertical_flip: true, positioning: true, exposure: true, vendor_processing: 0.7}
training:
  epochs: 10
  batch_size: 16
  learning_rate: 6.0e-4
  weight_decay: 0.05
  schedule: one-cycle
  keep: last
  validation_share: 0.05
  recalibrate: false
  half_precision_weights: true
needs_adaptation: true

presets:
  small:
    preprocessing: {working_size: [256, 256], size: [96, 64]}
    training: {epochs: 4}
