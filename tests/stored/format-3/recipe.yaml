description: An interpreter for a frozen classifier; every `flint posthoc` starts
  from this
posthoc_only: true
seed: 0
thumbnails: true
data:
  dataset: demo
  path: null
  columns:
    path: null
    label: null
    split: null
    group: null
  classes: null
  rename: {}
  subject: null
  size: null
  resize: null
  padding: null
  crop: null
  interpolation: null
  channels: null
  channel_order: null
  range: null
  mean: null
  std: null
  background: white
  exif: true
  transform: null
  multi_label: null
  search: true
  extra_bands: refuse
  holdout: 0.2
  validate_only: false
  limit: 200
  test_limit: 200
  skip_bad: false
  flip: false
  shift: 0
  memory_mb: 1024
  workers: null
  inference_batch: null
model:
  name: runs/old
  task: null
  weights: null
  weight_set: null
  stages:
  - - 16
  - - 32
    - 32
  - - 64
    - 64
    - 64
  key: null
  scores: auto
  output: null
  class_map: null
  thresholds: null
  head_activation: null
  transform_input: null
interpreter:
  kind: evidence-maps
  attributes: 12
  start: clusters
  bias: true
  least_gain: 0.003
  layers: null
  random_layers: null
  layouts: {}
  per_location: null
  fine_gain: 0.7
  decoder:
  - 1
  - 2
  - 1
  threshold: 0.2
  tree_depth: 10
loss:
  fidelity:
    weight: 1.0
    start: 1
    ramp: 0.0
    form: distill
    temperature: 4.0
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
    weight: 0.02
    start: 1
    ramp: 0.0
  dictionary:
    weight: 4.0
    start: 1
    ramp: 0.0
    across: 0.0
    centre: 0.5
    deep_gain: 5.0
    deep_last_tap: 0.1
    shallow_finest_tap: 0.5
  anchor:
    weight: 1.5
    start: 1
    ramp: 0.0
train:
  epochs: 2
  min_steps: 200
  min_images: 400
  sample: auto
  batch_size: 32
  lr: 0.003
  predictor_lr: 1.0
  schedule: triangle
  lr_steps: {}
  weight_decay: 0.01
  muon: true
  balance: true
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
