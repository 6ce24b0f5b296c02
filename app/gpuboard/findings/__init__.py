"""What in the lab needs a person. `assessment` reads one device's history; `detect` runs the detectors."""
