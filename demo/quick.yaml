description: A short fit of few attributes, to keep the demo quick
interpreter:
  attributes: 24
train:
  min_steps: 400
