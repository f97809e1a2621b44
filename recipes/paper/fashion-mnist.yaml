description: The authors' settings for Fashion-MNIST
extends: paper/mnist
data:
  dataset: fashion-mnist
  classes: [t-shirt, trouser, pullover, dress, coat, sandal, shirt, sneaker, bag, ankle boot]
