"""Many kinds of equation with random coefficients, time steps and starts, to pretrain on.

Shallow water, Kuramoto-Sivashinsky and Gray-Scott are not among them, and so can test a model.
"""
