description: Joint training on your own photos, from a pretrained ResNet-18; needs timm and --data
data:
  size: 160
  flip: true
  shift: 8
model:
  name: timm:resnet18.a1_in1k
interpreter:
  fine_gain: 0.3
train:
  epochs: 5
  min_steps: 100
  batch_size: 32
  lr: 0.005
  predictor_lr: 0.15
  balance: true
