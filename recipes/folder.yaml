description: Joint training on your own photos, from a pretrained ResNet-18; pass --data
data:
  size: 160
  flip: true
  shift: 8
model:
  name: torchvision:resnet18
interpreter:
  fine_gain: 0.3
train:
  epochs: 5
  min_steps: 200
  batch_size: 32
  lr: 0.005
  predictor_lr: 0.04
  balance: true
