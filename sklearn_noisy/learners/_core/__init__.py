"""What all learners share: the training set, the budgeted search and the base classes."""
