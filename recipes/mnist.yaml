description: MNIST, 70,000 handwritten digits
data:
  dataset: mnist
  shift: 1
model:
  name: convnet
interpreter:
  attributes: 25
  layers: [stage2, stage3.1, stage3]
loss:
  fidelity: {weight: 5, ramp: 3}
train:
  epochs: 3
