description: The authors' settings for MNIST
data:
  dataset: mnist
model:
  name: paper-convnet
interpreter:
  kind: dense
  attributes: 25
  layers: [features]
  decoder: [2, 8, 1]
loss:
  fidelity: {form: distill, weight: 0.5, start: 3, temperature: 1}
  input: {weight: 0.8}
  l1: {weight: 0.1, start: 3}
  entropy: {weight: 0.2, start: 5}
  head: {weight: 0}
  dictionary: {weight: 0}
  anchor: {weight: 0}
train:
  epochs: 12
  batch_size: 16
  lr: 1e-4
  schedule: constant
  weight_decay: 0
  muon: false
  precision: fp32
ampi:
  objective: paper
