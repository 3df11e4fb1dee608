"""The command line.

Commands import the engine inside their bodies, so that help and completion stay quick.
"""
