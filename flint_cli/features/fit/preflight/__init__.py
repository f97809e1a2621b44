"""Before a fit: is this the model that the user runs, and does it get the pixels that it was trained on?"""
