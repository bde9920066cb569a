"""Feature pipelines from scikit-learn and Keras, before and after `optimize`."""
