"""The label as one XOR, and ranked lists of XORs."""
