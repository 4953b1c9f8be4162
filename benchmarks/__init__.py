"""Speed measurements, and the textbook models that they and the tests compare with."""
