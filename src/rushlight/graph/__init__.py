"""The recorded form of a program, the passes that improve it, and running it."""
