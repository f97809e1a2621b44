description: CIFAR-10 with a narrow residual net that suits a CPU
data:
  dataset: cifar10
  mean: [0.4914, 0.4822, 0.4465]
  std: [0.247, 0.243, 0.262]
  flip: true
  shift: 2
model:
  name: resnet
  stages: [[24], [48, 48], [96, 96, 96]]
interpreter:
  attributes: 36
  layers: [stage2, stage3.1, stage3]
loss:
  # Photos leave more close calls than sketches, so fidelity needs more of the say.
  fidelity: {weight: 8, ramp: 12}
  head: {weight: 0.02}
  dictionary: {weight: 2}
  anchor: {weight: 0.15}
train:
  epochs: 12
