description: A first run on 7,000 bundled Fashion-MNIST images; needs no network
seed: 0
thumbnails: true
data:
  dataset: demo
  path: null
  classes:
  - t-shirt
  - trouser
  - pullover
  - dress
  - coat
  - sandal
  - shirt
  - sneaker
  - bag
  - ankle boot
  rename: {}
  size: null
  resize: null
  crop: null
  interpolation: null
  channels: null
  range: null
  mean: null
  std: null
  background: white
  holdout: 0.2
  validate_only: false
  limit: 200
  skip_bad: false
  flip: true
  shift: 0
  memory_mb: 1024
  workers: null
model:
  name: convnet
  weights: null
  stages:
  - - 4
  - - 8
  - - 8
    - 8
  key: null
  scores: auto
  output: null
  class_map: null
interpreter:
  kind: maps
  attributes: 10
  layers:
  - stage2
  - stage3.1
  - stage3
  random_layers: null
  layouts: {}
  per_location: null
  fine_gain: 1.0
  decoder:
  - 1
  - 2
  - 1
  threshold: 0.2
  tree_depth: 10
loss:
  fidelity:
    weight: 5.0
    start: 1
    ramp: 4.0
    form: kl
    temperature: 1.0
  input:
    weight: 1.0
    start: 1
    ramp: 0.0
    error: squared
  entropy:
    weight: 0.02
    start: 1
    ramp: 0.0
  l1:
    weight: 0.02
    start: 1
    ramp: 0.0
  head:
    weight: 0.01
    start: 1
    ramp: 0.0
  dictionary:
    weight: 4.0
    start: 1
    ramp: 0.0
    centre: 0.5
  anchor:
    weight: 0.3
    start: 1
    ramp: 0.0
train:
  epochs: 4
  min_steps: 100
  min_images: 2000
  batch_size: 32
  lr: 0.01
  predictor_lr: 1.0
  schedule: triangle
  lr_steps: {}
  weight_decay: 0.01
  muon: true
  balance: false
  blend: 0.5
  precision: auto
  cache_mb: 2048
  spill: disk
ampi:
  objective: readable
  steps: null
  start: 0.3
  activation: 2.0
  variation: 6.0
  bound: 10.0
  limits:
  - 0.0
  - 1.0
