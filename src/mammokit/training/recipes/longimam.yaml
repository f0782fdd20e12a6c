# Step 2: step 1's network with its backbone frozen, on priors, as nine folds. 3P1C was the best.
extends: longimam-step1
task: {fewest_visits: 5}
architecture: {frozen: true}
encoder_from: null
start_from: {recipe: longimam-step1}
inputs: {priors: 3, all_priors: true}
training: {batch_size: 4, folds: 9}

presets:
  small:
    architecture: {depth: 3, hidden: 32}
    preprocessing: {size: [64, 48], working_size: [96, 72]}
    training: {epochs: 12, patience: 3, batch_size: 32, learning_rate: 2.0e-3}
  1C: {inputs: {priors: 0}}
  1P1C: {inputs: {priors: 1}}
  2P1C: {inputs: {priors: 2}}
  3P1C: {inputs: {priors: 3}}
  4P1C: {inputs: {priors: 4}}
  1P: {inputs: {priors: 1, current: false}}
  2P: {inputs: {priors: 2, current: false}}
  3P: {inputs: {priors: 3, current: false}}
  4P: {inputs: {priors: 4, current: false}}
