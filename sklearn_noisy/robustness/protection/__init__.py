"""Protecting the bits that matter: the allocator, its plans and a simulated store."""

from sklearn_noisy.robustness.protection._allocator import RedundancyAllocator
from sklearn_noisy.robustness.protection._channel import noisy_channel
from sklearn_noisy.robustness.protection._plan import RepetitionPlan
