# Nguyen et al., table 1, reduced. Every step sees 200 characters, whatever the tuple size.
# Cost: about 40 minutes on one core.

extends: characters.yaml

cells:
  - {tuple_size: 1, batch_size: 200}
  - {tuple_size: 20, batch_size: 10}
