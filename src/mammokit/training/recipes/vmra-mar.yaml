extends: mirai
architecture: {name: vmra-mar, frozen: true}
inputs: {priors: 4}
training: {batch_size: 32, samples_at_once: 2}

presets:
  small:
    architecture: {width: 8, depth: 2, pretrained: false, asymmetry_centre: 10, asymmetry_spread: 5}
    preprocessing: {size: [96, 80]}
    training:
      epochs: 4
      samples_per_epoch: 2400
      samples_at_once: 32
      learning_rate: 3.0e-3
      schedule: one-cycle
