"""What in the lab needs a person. `assessment` reads one device's history, and `kinds` has the detectors."""
