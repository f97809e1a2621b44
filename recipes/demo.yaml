description: A first run on 7,000 bundled Fashion-MNIST images; needs no network
extends: fashion-mnist
data:
  dataset: demo
loss:
  fidelity: {ramp: 4}
  head: {weight: 0.01}
train:
  epochs: 4
  batch_size: 64
