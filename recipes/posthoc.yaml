description: An interpreter for a frozen classifier; every `flint posthoc` starts from this
posthoc_only: true
interpreter:
  start: clusters
  fine_gain: 0.7
  bias: true
loss:
  fidelity: {form: distill, weight: 1, temperature: 4}
  entropy: {weight: 0.02}
  l1: {weight: 0.02}
  head: {weight: 0.02}
  dictionary: {weight: 4, across: 0}
  anchor: {weight: 1.5}
train:
  epochs: 2
  min_steps: 900
  sample: auto
  batch_size: 32
  lr: 0.003
  balance: true
