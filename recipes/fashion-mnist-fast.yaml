description: Half of Fashion-MNIST in one epoch, for a quick run
extends: fashion-mnist
data:
  flip: false
  limit: 30000
loss:
  fidelity: {weight: 5, ramp: 1}
  dictionary: {weight: 2}
train:
  epochs: 1
  batch_size: 96
