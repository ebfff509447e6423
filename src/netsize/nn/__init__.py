"""The network: architecture, activations, initializers, losses and training hyperparameters."""
