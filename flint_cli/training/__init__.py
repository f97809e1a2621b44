"""Setting a training up, its losses and its loop."""
