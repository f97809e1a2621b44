description: The authors' settings for CIFAR-10
extends: paper/quickdraw
data:
  dataset: cifar10
  mean: [0.4914, 0.4822, 0.4465]
  std: [0.247, 0.243, 0.262]
  shift: 2
interpreter:
  attributes: 36
  decoder: [10, 24, 8]
loss:
  fidelity: {weight: 0.6}
  # Their 2 applies to standardised pixels, which are four times as large as ours in [0, 1].
  input: {weight: 8, error: absolute}
  l1: {weight: 0.15}
  entropy: {weight: 0.2}
train:
  epochs: 25
  lr_steps: {19: 0.4}
ampi:
  start: 0.4
  variation: 20
  bound: 20
  limits: [-2.5, 2.5]
