# One line per attribute, such as   3: left heel
2: own name
gone:
- stored name
