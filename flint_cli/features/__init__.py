"""A folder for each thing that flint does. Other code reaches one only through its `__init__.py`."""
