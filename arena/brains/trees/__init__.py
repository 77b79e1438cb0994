"""Behavior trees: the node encoding, the interpreter, the brain class and the XML format."""
