"""Any table to named bits, for the learners."""
