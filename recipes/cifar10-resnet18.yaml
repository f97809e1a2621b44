description: CIFAR-10 with ResNet-18, for a GPU
extends: cifar10
data:
  shift: 3
model:
  name: resnet18
interpreter:
  layers: [layer2, layer3, layer4]
loss:
  fidelity: {ramp: 24}
train:
  epochs: 24
  batch_size: 512
