"""Applies a model, with no Keras, TensorFlow, Ray or MLflow.

scan ─Preparation→ page ─Embedder→ embedding ─Gallery→ scores ─Calibrator→ probabilities
"""
