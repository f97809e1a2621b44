description: An interpreter for a frozen classifier; every `flint posthoc` starts from this
loss:
  fidelity: {form: distill, temperature: 4}
  dictionary: {weight: 15, centre: 1}
  focus: {weight: 1}
train:
  epochs: 10
  min_steps: 800
  batch_size: 32
  lr: 0.003
  balance: true
