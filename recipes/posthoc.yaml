description: An interpreter for a frozen classifier; every `flint posthoc` starts from this
interpreter:
  fine_gain: 0.3
loss:
  fidelity: {form: distill, weight: 1, temperature: 4}
  head: {weight: 0.02}
  dictionary: {weight: 15}
  anchor: {weight: 1.5}
train:
  epochs: 10
  min_steps: 800
  batch_size: 32
  lr: 0.003
  balance: true
