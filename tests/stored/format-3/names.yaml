# One line per attribute, such as   3: left heel
3: own name
