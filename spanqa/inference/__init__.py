"""From a model to answers: windows, span decoding and ensembles."""
