"""Export the models of MindSpore's zoos, beside MindSpore's own exporter."""
