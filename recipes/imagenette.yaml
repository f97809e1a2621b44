description: Post-hoc on a pretrained ResNet-18 over Imagenette's ten classes; pass --data
extends: posthoc
data:
  # Imagenette as downloaded names its folders by WordNet id.
  rename:
    n01440764: tench
    n02102040: english_springer
    n02979186: cassette_player
    n03000684: chain_saw
    n03028079: church
    n03394916: french_horn
    n03417042: garbage_truck
    n03425413: gas_pump
    n03445777: golf_ball
    n03888257: parachute
model:
  name: timm:resnet18.a1_in1k
  class_map:
    cassette_player: 482
    chain_saw: 491
    church: 497
    english_springer: 217
    french_horn: 566
    garbage_truck: 569
    gas_pump: 571
    golf_ball: 574
    parachute: 701
    tench: 0
