"""The detector of Zheng et al., "Stateful Detection of Adversarial Reprogramming"."""
