extends: lmv-net
task: {head: ordinal, auxiliary_weight: 0.2}
architecture: {name: oa-breacr}
inputs: {unit: image, views: []}
preprocessing: {size: [1024, 512], shape: stretch}
training: {samples_at_once: 8, optimiser: adam, encoder_rate: 1, warm_up: 0}
