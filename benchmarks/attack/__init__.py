"""What the attack client gains with the defense off, and the paper's tables."""
