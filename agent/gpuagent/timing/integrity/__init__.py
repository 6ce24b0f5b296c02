"""`gpuagent check`: looks for silent corruption in copies and repeated products, and describes it."""
