description: The authors' settings for QuickDraw
extends: paper/mnist
data:
  dataset: quickdraw
model:
  name: paper-resnet18
interpreter:
  attributes: 24
  layers: [layer3, layer4]
  decoder: [2, 4, 8]
loss:
  fidelity: {weight: 0.1}
  input: {weight: 5}
  l1: {weight: 0.3}
  entropy: {weight: 0.1, start: 4}
train:
  batch_size: 64
