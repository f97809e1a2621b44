"""The commands: the only code that prints or exits. torch is imported once a command runs."""
