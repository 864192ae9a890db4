"""Fitting one config, resumably, on pages in memory. Nothing here imports Ray, MLflow or TensorFlow."""
