# One line per attribute, such as   3: left heel
9: stored name
